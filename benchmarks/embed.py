"""Times the embeddings stage against a plain batched open_clip loop in float32: python -m benchmarks.embed

The weights are seeded random ones unless --weights names others; they do not change the work.
"""

import argparse
import csv
import json
import random
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
import open_clip
import torch
from PIL import Image

from xpose_ray.common.hardware import has_bf16, pick_device
from xpose_ray.common.model_pins import ModelPins
from xpose_ray.config import load_config
from xpose_ray.encoders.settings import RANDOM_WEIGHTS, Precision
from xpose_ray.engine.blocks import with_columns
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.embeddings.stage import EmbeddingsStage
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.workspace.keys import content_id
from xpose_ray.workspace.units import Unit

# The one VERITE image that is smaller is 1x1, which the product refuses.
MIN_IMAGE_BYTES = 2000
PLAIN_BATCH_SIZE = 32


@dataclass(frozen=True)
class Timed:
    vectors: np.ndarray
    per_second: float


def timed(embed: Callable[[Sequence[Any]], np.ndarray], inputs: Sequence[Any]) -> Timed:
    embed(inputs[:1])
    start = time.perf_counter()
    vectors = embed(inputs)
    per_second = len(inputs) / (time.perf_counter() - start)
    return Timed(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), per_second)


def plain_loop(clip: dict[str, str], texts: Sequence[str], files: Sequence[Path]) -> tuple[Timed, Timed]:
    torch.manual_seed(0)
    device, weights = pick_device(), None if clip["weights"] == RANDOM_WEIGHTS else clip["weights"]
    model, _, transform = open_clip.create_model_and_transforms(clip["architecture"], weights)
    model, tokenize = model.to(device).eval(), open_clip.get_tokenizer(clip["architecture"])

    @torch.inference_mode()
    def in_batches(encode: Callable[..., torch.Tensor], prepare: Callable[..., Any], inputs: Any) -> np.ndarray:
        batches = (inputs[start : start + PLAIN_BATCH_SIZE] for start in range(0, len(inputs), PLAIN_BATCH_SIZE))
        return torch.cat([encode(prepare(batch).to(device)) for batch in batches]).cpu().numpy()

    def pixels(batch: Sequence[Path]) -> torch.Tensor:
        return torch.stack([transform(Image.open(file)) for file in batch])

    return (
        timed(lambda inputs: in_batches(model.encode_text, tokenize, inputs), texts),
        timed(lambda inputs: in_batches(model.encode_image, pixels, inputs), files),
    )


def product(clip: dict[str, str], texts: Sequence[str], files: Sequence[Path]) -> tuple[Timed, Timed]:
    """What an actor of `xpose build` or `xpose embed` does with its batches, from blobs to rows."""
    with tempfile.TemporaryDirectory() as folder:
        workspace = open_workspace(folder, create=True)
        blobs = [workspace.put_blob(file.read_bytes()) for file in files]
        config = load_config("cpu", {"encoder.kind": "open_clip", "encoder.clip": clip})
        stage = EmbeddingsStage(Context(workspace, config, ModelPins({})))
        posts = [{"post_id": text, "text": text, "images": blobs} for text in texts]
        units = {
            unit.item_id: unit for planned in stage.plan(with_columns(posts, [stage])).values() for unit in planned
        }
        stage.load()

        def embed(wanted: Sequence[Unit]) -> np.ndarray:
            rows = [outcome.rows["embeddings"][0] for b in stage.batches(wanted) for outcome in stage.process(b)]
            vectors = {row["content_id"]: row["vector"] for row in rows}
            return np.stack([vectors[unit.item_id] for unit in wanted])

        return timed(embed, [units[content_id(text)] for text in texts]), timed(embed, [units[b] for b in blobs])


def compared(ours: tuple[Timed, Timed], plain: tuple[Timed, Timed]) -> dict[str, float]:
    cosines = [(one.vectors * other.vectors).sum(1).min() for one, other in zip(ours, plain, strict=True)]
    return {
        "min_cosine": round(float(min(cosines)), 5),
        "text_speedup": round(ours[0].per_second / plain[0].per_second, 2),
        "image_speedup": round(ours[1].per_second / plain[1].per_second, 2),
        **rates(ours),
    }


def rates(both: tuple[Timed, Timed]) -> dict[str, float]:
    return {"texts_per_s": round(both[0].per_second, 2), "images_per_s": round(both[1].per_second, 2)}


def sample(folder: Path, texts: int, images: int) -> tuple[list[str], list[Path]]:
    with (folder / "VERITE.csv").open(newline="", encoding="utf-8") as file:
        captions = sorted({row["caption"] for row in csv.DictReader(file)})
    files = [file for file in sorted((folder / "images").iterdir()) if file.stat().st_size >= MIN_IMAGE_BYTES]
    return random.Random(0).sample(captions, texts), random.Random(0).sample(files, images)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verite", nargs="?", type=Path, default=Path("../shared/data/verite"))
    parser.add_argument("--texts", type=int, default=256)
    parser.add_argument("--images", type=int, default=64)
    parser.add_argument("--architecture", default="ViT-L-14-quickgelu")
    parser.add_argument("--weights", default=RANDOM_WEIGHTS, help="a pretrained tag such as openai, or a file")
    parser.add_argument(
        "--precisions",
        nargs="+",
        choices=get_args(Precision),
        help="the first is the headline; `fp32 int8` is what a CPU without bfloat16 measures by default",
    )
    arguments = parser.parse_args()
    if not arguments.verite.is_dir():
        parser.error(f"{arguments.verite} is not a folder; give the one with VERITE.csv and images/")

    device, inputs = pick_device(), sample(arguments.verite, arguments.texts, arguments.images)
    clip, bf16 = {"architecture": arguments.architecture, "weights": arguments.weights}, has_bf16(device)
    plain = plain_loop(clip, *inputs)
    print("plain", rates(plain), flush=True)
    precisions = arguments.precisions or (["auto"] if bf16 or device.type != "cpu" else ["auto", "int8"])
    results = {}
    for precision in precisions:
        results[precision] = compared(product({**clip, "precision": precision}, *inputs), plain)
        print(precision, results[precision], flush=True)
    # Random weights leave all vectors rather alike, so `min_cosine` is to be read against this.
    unrelated = [round(float(np.median((each.vectors[1:] * each.vectors[:-1]).sum(1))), 3) for each in plain]
    context = {"unrelated_cosines": unrelated, **clip, "device": device.type, "threads": torch.get_num_threads()}
    print(
        json.dumps(
            {
                **results.pop(precisions[0]),
                "precision": precisions[0],
                "bf16": bf16,
                **results,
                "plain": rates(plain),
                **context,
            }
        )
    )


if __name__ == "__main__":
    main()
