"""Embeds Parquet to Parquet with CLIP ViT-L/14, against plain Ray Data and Daft: python -m benchmarks.reembed"""

import argparse
import json
import math
import tempfile
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import ray.data  # noqa: F401  It registers the type in which plain Ray Data writes its vectors.

import xpose_ray
from benchmarks.embed import sample
from benchmarks.peers.embedding import SETTINGS
from benchmarks.peers.running import MIN_BASELINE_S, Timed, require_long_enough, run_job
from xpose_ray.workspace.keys import content_id

# The faster one comes first, so that a run with too few rows ends early.
PEERS = ("daft", "ray_data")
FILES = 4
SAMPLED_CAPTIONS, SAMPLED_IMAGES = 448, 400


def rotations(captions: list[str]) -> Collection[str]:
    """The captions, then each starting from a later word, which gives more distinct texts of the same lengths."""
    split = [caption.split() for caption in captions]
    return dict.fromkeys(" ".join(words[n:] + words[:n]) for n in range(max(map(len, split))) for words in split)


def compared(column: str, supply: Collection[str | bytes], rows: int, folder: Path) -> dict[str, float]:
    """Compares the tools on the first `rows` of `supply`, or on more if the peers get through those too quickly."""
    cells = list(islice(supply, rows))
    folder = Path(tempfile.mkdtemp(dir=folder))
    ids, source = list(map(content_id, cells)), folder / column
    source.mkdir()
    for part in range(FILES):
        pq.write_table(pa.table({"id": ids[part::FILES], column: cells[part::FILES]}), source / f"{part}.parquet")
    times: dict[str, Timed] = {}
    vectors: dict[str, dict[str, np.ndarray]] = {}
    for tool in (*PEERS, "ours"):
        out = folder / f"{column}-{tool}"
        times[tool] = run_job(tool, ["benchmarks.peers.embedding", tool, column, source, out], out, folder)
        if tool in PEERS and times[tool].working_s < MIN_BASELINE_S and rows < len(supply):
            return compared(column, supply, math.ceil(rows * 1.25 * MIN_BASELINE_S / times[tool].working_s), folder)
        vectors[tool] = {row["id"]: row["embedding"] for row in pq.read_table(out).to_pylist()}

    workspace, posts = folder / f"{column}-workspace", folder / f"{column}-posts.parquet"
    pq.write_table(pa.table({"id": ids, "text": [""] * len(ids)} | {column: cells}), posts)
    xpose_ray.import_data("posts", posts, workspace)
    command: list[object] = ["xpose_ray", "embed", "-w", workspace, *(f"--set={k}={v}" for k, v in SETTINGS.items())]
    times["command"] = run_job("xpose embed", command, workspace / "embeddings", folder)
    stored = xpose_ray.read("embeddings", workspace).to_pylist()
    vectors["command"] = {row["content_id"]: row["vector"] for row in stored}
    cosines = [np.dot(own[key], vectors["ray_data"][key]) for own in vectors.values() for key in ids]

    best = Timed(*map(min, zip(*(times[peer] for peer in PEERS), strict=True)))
    require_long_enough(best.working_s)
    return {
        f"{column}s": len(ids),
        f"{column}_speedup": best.working_s / times["ours"].working_s,
        f"{column}_speedup_of_command": best.working_s / times["command"].working_s,
        f"{column}_speedup_with_startup": best.whole_s / times["ours"].whole_s,
        f"{column}_min_cosine": float(min(cosines)),
        **{f"{column}s_per_s_{tool}": len(ids) / timed.working_s for tool, timed in times.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verite", nargs="?", type=Path, default=Path("../shared/data/verite"))
    parser.add_argument("--texts", type=int, default=SAMPLED_CAPTIONS)
    parser.add_argument("--images", type=int, default=40)
    arguments = parser.parse_args()
    if not arguments.verite.is_dir():
        parser.error(f"{arguments.verite} is not a folder; give the one with VERITE.csv and images/")
    captions, files = sample(arguments.verite, SAMPLED_CAPTIONS, SAMPLED_IMAGES)
    images = dict.fromkeys(file.read_bytes() for file in files)
    with tempfile.TemporaryDirectory() as folder:
        figures = compared("text", rotations(captions), arguments.texts, Path(folder))
        figures |= compared("image", images, arguments.images, Path(folder))
    figures["min_cosine"] = min(figures.pop(f"{column}_min_cosine") for column in ("text", "image"))
    print(json.dumps({name: round(value, 5 if "cosine" in name else 2) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
