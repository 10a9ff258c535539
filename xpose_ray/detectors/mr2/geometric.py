"""The parts of PyTorch Geometric that the graph models use.

As it is imported, version 2.8 compiles two classes of its pooling layers with `torch.jit.script`, which torch 2.16 no
longer has. They work uncompiled.
"""

from unittest.mock import patch

import torch

with patch.object(torch.jit, "script", lambda kind: kind, create=True):
    from torch_geometric.nn import GCNConv, MessagePassing, global_mean_pool
    from torch_geometric.utils import add_self_loops, dropout_edge, softmax, to_dense_batch, to_undirected

__all__ = [
    "GCNConv",
    "MessagePassing",
    "add_self_loops",
    "dropout_edge",
    "global_mean_pool",
    "softmax",
    "to_dense_batch",
    "to_undirected",
]
