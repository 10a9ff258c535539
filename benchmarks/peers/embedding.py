"""One job that embeds a Parquet column with CLIP ViT-L/14: python -m benchmarks.peers.embedding TOOL COLUMN IN OUT"""

import io
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

SETTINGS = {"encoder.kind": "open_clip"}
BATCH_SIZE = 16


class PlainClip:
    """As open_clip's own page shows it, in the precision that the product picks on this machine."""

    def __init__(self, column: str) -> None:
        import open_clip
        import torch

        from xpose_ray.common.hardware import pick_dtype

        self._column, self._dtype = column, pick_dtype(torch.device("cpu"))
        precision = "bf16" if self._dtype == torch.bfloat16 else "fp32"
        model, _, self._transform = open_clip.create_model_and_transforms(
            "ViT-L-14-quickgelu", "openai", precision=precision
        )
        self._model, self._tokenize = model.eval(), open_clip.get_tokenizer("ViT-L-14")

    def embed(self, cells: Sequence[Any]) -> np.ndarray:
        import torch
        from PIL import Image

        with torch.inference_mode():
            if self._column == "text":
                return self._model.encode_text(self._tokenize(list(cells)), normalize=True).float().numpy()
            pixels = torch.stack([self._transform(Image.open(io.BytesIO(cell))) for cell in cells])
            return self._model.encode_image(pixels.to(self._dtype), normalize=True).float().numpy()

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        return batch | {"embedding": self.embed(batch[self._column])}


def read_on_ray(source: str) -> Any:
    import ray

    ray.init(include_dashboard=False, num_gpus=0)
    return ray.data.read_parquet(source)


def ray_data(column: str, source: str, out: str) -> None:
    """One actor whose threads use every core. Ray Data would give a short dataset to one of several anyway."""
    import ray.data

    pool, threads = ray.data.ActorPoolStrategy(size=1), {"env_vars": {"OMP_NUM_THREADS": str(os.cpu_count())}}
    options = {"fn_constructor_args": [column], "batch_size": BATCH_SIZE, "compute": pool, "runtime_env": threads}
    read_on_ray(source).map_batches(PlainClip, **options).write_parquet(out)


def daft(column: str, source: str, out: str) -> None:
    """One instance, whose threads use every core."""
    import daft

    @daft.cls
    class Embedder:
        def __init__(self) -> None:
            self._clip = PlainClip(column)

        @daft.method.batch(return_dtype=daft.DataType.embedding(daft.DataType.float32(), 768), batch_size=BATCH_SIZE)
        def embed(self, cells: Any) -> Any:
            return list(self._clip.embed(cells.to_pylist()))

    daft.read_parquet(source).with_column("embedding", Embedder().embed(daft.col(column))).write_parquet(out)


def ours(column: str, source: str, out: str) -> None:
    import xpose_ray.data as xd

    named: dict[str, Any] = {column: column}
    xd.embed(read_on_ray(source), **named, overrides=SETTINGS).write_parquet(out)


if __name__ == "__main__":
    {job.__name__: job for job in (ray_data, daft, ours)}[sys.argv[1]](*sys.argv[2:])
