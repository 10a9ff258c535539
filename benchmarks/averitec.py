"""The default preset on AVeriTeC, trained on earlier claims and tested on later ones: python -m benchmarks.averitec

The claims are a seeded sample of those that are supported or refuted and have a date. Each brings its own evidence.
"""

import argparse
import gzip
import json
import random
import tempfile
from pathlib import Path

import numpy as np

import xpose_ray
from benchmarks.claim_sets import DEFAULT_FOLDER, pages_of
from benchmarks.findings import DECIDED
from benchmarks.held_out import Answers, finding_answers, trained_answers
from xpose_ray.config import load_config
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.evaluation.baselines import baselines, without_evidence
from xpose_ray.evidence.findings import SUPPORTED
from xpose_ray.evidence.stages import open_workspace

BY_DATE = {"data.classes": "binary", "data.split": "chronological", "data.test_share": 0.35}


def build(folder: Path, count: int, scratch: Path, workspace: str) -> None:
    with gzip.open(folder / "claims.jsonl.gz", "rt", encoding="utf-8") as lines:
        usable = [claim for claim in map(json.loads, lines) if claim["label"] in DECIDED and claim["date"]]
    claims = random.Random(0).sample(usable, count)
    posts = [
        {
            "id": c["id"],
            "text": c["claim"],
            "posted_at": c["date"],
            "label": "true" if c["label"] == SUPPORTED else "false",
        }
        for c in claims
    ]
    for name, rows in (("posts", posts), ("pages", pages_of(claims, tied=True))):
        (scratch / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
        xpose_ray.import_data(name, scratch / f"{name}.jsonl", workspace)
    xpose_ray.build(workspace, config="cpu")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=DEFAULT_FOLDER / "claims/averitec")
    parser.add_argument("--claims", type=int, default=450)
    parser.add_argument("-w", "--workspace", help="keeps the work, so that a second run reuses it")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        workspace = given.workspace or f"{scratch}/workspace"
        build(given.folder, given.claims, Path(scratch), workspace)
        posts, answers = PostSet(open_workspace(workspace), load_config("cpu", BY_DATE)), Answers()
        entrants = {
            "default_detector": trained_answers(posts, posts.config),
            "without_evidence": trained_answers(posts, without_evidence(posts.config)),
            "finding_alone": finding_answers(posts, posts.rows["test"]),
        }
        answers.add(posts, posts.rows["test"], entrants)
        plain = baselines("later claims", posts, reads_evidence=True)["scores"]
    result = answers.scores() | {
        name: {"macro_f1": round(own["macro_f1"], 1), "interval": np.round(own["interval"]["macro_f1"], 1).tolist()}
        for name, own in plain.items()
    }
    gain = answers.lead("default_detector", "without_evidence")
    print(json.dumps(result | {"gain_from_evidence": gain, "posts": {name: len(r) for name, r in posts.rows.items()}}))


if __name__ == "__main__":
    main()
