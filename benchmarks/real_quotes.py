"""Scores the quotes that a real model gives the main job, on WiCE: python -m benchmarks.real_quotes

A Ray head starts on loopback, and `ray job submit -- python jobs/build_evidence.py` takes each claim and its cited page
through the model, on vLLM, and on into CLIP. `lead` and the ranker then quote the same pages.

Run it in an environment that has vLLM, such as the one that `make test-vllm` makes. It needs about 14 GiB of memory.
"""

import argparse
import json
import random
import tempfile
import time
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np

import xpose_ray
from benchmarks.excerpts import Claim, mean, read_claims
from tests.ray_head import RayHead
from tests.vlm.vllm_setup import ENGINE_ARGS, ENGINE_POOL, ENVIRONMENT
from xpose_ray.workspace.keys import content_id

SEED = 0
CLIP = {"architecture": "ViT-B-32-quickgelu", "weights": "openai"}
# Each claim brings its page and has no image, and only the quotes are scored.
ONLY_QUOTES = {
    "search.text_providers": "recorded",
    "search.image_providers": "recorded",
    "image_text.enabled": False,
    "captions.enabled": False,
    "stances.enabled": False,
    "library.vectors": False,
}


def sample(path: Path, count: int) -> dict[str, Claim]:
    """Claims that the ranker was not fitted on, by post id. A smaller sample is the start of a larger one."""
    claims = [claim for claim in read_claims(path) if claim.held_out]
    random.Random(SEED).shuffle(claims)
    return {f"claim-{number}": claim for number, claim in enumerate(claims[:count])}


def lines_of(claim: Claim) -> list[str]:
    """One line for each of WiCE's sentences, so that a place in the page tells which sentence it is in."""
    return [" ".join(sentence.split()) for sentence in claim.page]


def page_of(claim: Claim) -> str:
    return "\n".join(filter(None, lines_of(claim)))


def sentences_in(spans: Sequence[Mapping[str, int]], claim: Claim) -> set[int]:
    """WiCE's sentences that the spans touch. The product splits the page for itself, and not always as WiCE does."""
    starts = accumulate((len(line) + 1 if line else 0 for line in lines_of(claim)), initial=0)
    return {
        index
        for index, (start, next_start) in enumerate(pairwise(starts))
        if any(max(span["start"], start) < min(span["end"], next_start - 1) for span in spans)
    }


def import_claims(claims: Mapping[str, Claim], workspace: Path) -> None:
    tables = {
        "posts": [{"id": post_id, "text": claim.text} for post_id, claim in claims.items()],
        "pages": [
            {"post_id": post_id, "url": f"https://wice.example/{post_id}", "text": page_of(claim)}
            for post_id, claim in claims.items()
        ],
    }
    for name, rows in tables.items():
        file = workspace.with_name(f"{name}.jsonl")
        file.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
        xpose_ray.import_data(name, file, workspace)
    if set(xpose_ray.read("pages", workspace)["text"].to_pylist()) != set(map(page_of, claims.values())):
        raise SystemExit("The import changed a page's text, so quotes cannot be traced to WiCE's sentences.")


def model_settings(model: str) -> dict[str, Any]:
    vlm = {"model": model, "backend": "vllm", "max_images": 0, "engine_args": ENGINE_ARGS}
    return {
        "excerpts.selector": "vlm",
        "excerpts.vlm": vlm | {"chat_template_kwargs": {"enable_thinking": False}},
        "excerpts.pool": ENGINE_POOL | {"batch_size": 4},
        "encoder": {"kind": "open_clip", "clip": CLIP},
    }


def score(claims: Mapping[str, Claim], workspace: Path) -> dict[str, Any]:
    """A claim with no quote scores 0, whether nothing was chosen or the choice failed."""
    spans = {row["post_id"]: row["spans"] for row in xpose_ray.read("excerpts", workspace).to_pylist()}
    chosen = {post_id: sentences_in(spans.get(post_id, []), claim) for post_id, claim in claims.items()}
    scores = [claims[post_id].f1(indices) for post_id, indices in chosen.items()]
    return {
        "f1": mean(scores),
        "quotes": len(spans),
        "sentences_per_quote": mean([len(indices) for indices in chosen.values() if indices]),
        "failures": xpose_ray.read("failures", workspace)["reason"].to_pylist(),
        "f1_by_claim": [round(each, 2) for each in scores],
    }


def require_vectors(workspace: Path) -> dict[str, Any]:
    """Stops unless there are quotes and each has a vector of length 1."""
    quotes = xpose_ray.read("excerpts", workspace)["text"].to_pylist()
    stored = {row["content_id"]: row for row in xpose_ray.read("embeddings", workspace).to_pylist()}
    rows = [stored[key] for key in map(content_id, quotes) if key in stored]
    sound = [row for row in rows if np.isclose(np.linalg.norm(row["vector"]), 1, atol=0.01)]
    if not quotes or len(sound) < len(quotes):
        raise SystemExit(f"The model gave {len(quotes)} quotes, and {len(sound)} of them have a vector.")
    return {"quotes_with_vectors": len(sound), "encoder": sound[0]["encoder"], "dimensions": len(sound[0]["vector"])}


def measure(claims: Mapping[str, Claim], model: str, overrides: Sequence[str], folder: Path) -> dict[str, Any]:
    selectors = {"model": model_settings(model)}
    selectors |= {name: {"excerpts.selector": name, "embeddings.enabled": False} for name in ("lead", "ranker")}
    for name in selectors:
        import_claims(claims, folder / name)
    results = {}
    with RayHead(folder, ENVIRONMENT) as head:
        for name, settings in selectors.items():
            print(f"Submitting the job for {len(claims)} claims with the selector '{name}'", flush=True)
            options = [f"{key}={value}" for key, value in (ONLY_QUOTES | settings).items()]
            options += overrides if name == "model" else []
            started = time.perf_counter()
            head.submit("jobs/build_evidence.py", "-w", folder / name, *(f"--set={option}" for option in options))
            results[name] = score(claims, folder / name) | {"job_seconds": round(time.perf_counter() - started)}
            print(name, results[name], flush=True)
    return {
        "f1": results["model"]["f1"],
        "f1_lead": results["lead"]["f1"],
        "f1_ranker": results["ranker"]["f1"],
        "claims": len(claims),
        "model": model,
        **require_vectors(folder / "model"),
        "selectors": results,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of wice/")
    parser.add_argument("--claims", type=int, default=8, help="the default takes under ten minutes on two cores")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--set", action="append", default=[], help="for the model's job: excerpts.page_tokens=1200")
    arguments = parser.parse_args()
    path = arguments.data / "wice" / "dev.jsonl"
    if not path.is_file():
        parser.error(f"{path} is not a file; give --data")
    if arguments.claims < 1:
        parser.error("--claims must be at least 1")
    if find_spec("vllm") is None:
        parser.error("this environment has no vLLM; `make test-vllm` makes one that has, in .venv-vllm")
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(sample(path, arguments.claims), arguments.model, arguments.set, Path(folder))))


if __name__ == "__main__":
    main()
