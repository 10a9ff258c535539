"""Compares the embeddings stage, on OpenAI's CLIP ViT-L/14, with VERITE's published vectors.

python -m benchmarks.published_vectors
"""

import argparse
import csv
import json
from pathlib import Path
from typing import get_args

import numpy as np

from benchmarks.embed import product, sample
from xpose_ray.config import load_config
from xpose_ray.encoders.settings import Precision


def cosines(ours: np.ndarray, published: np.ndarray) -> dict[str, float]:
    published = published.astype(np.float32)
    each = (ours * published).sum(1) / np.linalg.norm(published, axis=1)
    return {"count": len(each), "min": round(float(each.min()), 5), "median": round(float(np.median(each)), 5)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verite", nargs="?", type=Path, default=Path("../shared/data/verite"))
    parser.add_argument("--images", type=int, default=16, help="the size of a seeded sample; all captions are used")
    parser.add_argument("--precision", choices=get_args(Precision), default="auto")
    arguments = parser.parse_args()
    folder = arguments.verite
    if not folder.is_dir():
        parser.error(f"{folder} is not a folder; give the one with VERITE.csv and its vectors")

    with (folder / "VERITE.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    caption_rows = {row["caption"]: number for number, row in enumerate(rows)}
    image_rows = {folder / row["image_path"]: number for number, row in enumerate(rows)}
    _, files = sample(folder, 0, arguments.images)
    clip = load_config("gpu").encoder.clip
    settings = {"architecture": clip.architecture, "weights": clip.weights, "precision": arguments.precision}
    texts, images = product(settings, list(caption_rows), files)
    published = {kind: np.load(folder / f"VERITE_clip_{kind}_embeddings_ViTL14.npy") for kind in ("text", "image")}
    result = {
        "captions": cosines(texts.vectors, published["text"][list(caption_rows.values())]),
        "images": cosines(images.vectors, published["image"][[image_rows[file] for file in files]]),
    }
    print(json.dumps(result | settings))


if __name__ == "__main__":
    main()
