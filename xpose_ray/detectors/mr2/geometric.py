"""PyTorch Geometric, for the graph models.

As it is imported, version 2.8 compiles two classes of its pooling layers with `torch.jit.script`, which torch 2.16 no
longer has. They work uncompiled.
"""

from unittest.mock import patch

import torch

with patch.object(torch.jit, "script", lambda kind: kind, create=True):
    import torch_geometric.nn as graph_nn
    import torch_geometric.utils as graphs

__all__ = ["graph_nn", "graphs"]
