"""Scores `check`'s findings on labelled claims: python -m benchmarks.findings [--all]"""

import argparse
import json
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from benchmarks.claim_sets import (
    DEFAULT_FOLDER,
    everyday,
    other_claims,
    photos,
    retrieved,
    rumour_pages,
    with_own_evidence,
)
from xpose_ray.evidence.findings import REFUTED, SUPPORTED
from xpose_ray.workspace.units import Row

# How each set is read, and how many of its claims are checked.
SETS = {
    "averitec-retrieved": (retrieved, 130),
    "everyday": (everyday, 120),
    "fnc-pages": (rumour_pages, 60),
    "other-claims": (other_claims, 50),
    "photos": (photos, 45),
    **{
        name: (with_own_evidence(name), 60)
        for name in ("averitec", "check-covid", "ans-stance", "chef-symmetric", "factores")
    },
    **{name: (with_own_evidence(name), 20) for name in ("climate-fever", "factcheck-bench", "aured")},
}
DEFAULT_SETS = ["averitec-retrieved"]
# One request at a time, since padding is wasted work on a CPU.
TEXT_MODEL = {"max_images": 0, "concurrency": 1, "chat_template_kwargs": {"enable_thinking": False}}
DECIDED = (SUPPORTED, REFUTED)


def rate(flags: Sequence[bool]) -> float | None:
    return round(fmean(flags), 3) if flags else None


def scores(claims: Sequence[Row], posts: Sequence[Row]) -> Row:
    """`wrong` counts the findings that undecidable claims were given."""
    pairs = [(claim["label"], post["finding"]) for claim, post in zip(claims, posts, strict=True)]
    return {
        "claims": len(claims),
        "findings": sum(found in DECIDED for _, found in pairs),
        "right": rate([found == label for label, found in pairs if label in DECIDED]),
        "wrong": rate([found != label for label, found in pairs if found in DECIDED]),
        "true_supported": rate([found == SUPPORTED for label, found in pairs if label == SUPPORTED]),
        "true_refuted": rate([found == REFUTED for label, found in pairs if label == SUPPORTED]),
        "false_refuted": rate([found == REFUTED for label, found in pairs if label == REFUTED]),
        "undecidable_decided": rate([found in DECIDED for label, found in pairs if label not in DECIDED]),
        "undecidable_supported": rate([found == SUPPORTED for label, found in pairs if label not in DECIDED]),
        "with_quote": rate([bool(post["excerpts"]) for post in posts]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=DEFAULT_FOLDER)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=DEFAULT_SETS)
    parser.add_argument("--all", action="store_true", help="every set")
    parser.add_argument("--claims", type=int, help="how many of each set to check")
    parser.add_argument("--tuning", action="store_true", help="use the half on which the thresholds were set")
    parser.add_argument("--second-reader", metavar="MODEL", help="check again with this language model as well")
    given, results = parser.parse_args(), {}
    for name in SETS if given.all else given.sets:
        started, (read, count) = time.monotonic(), SETS[name]
        claim_set = read(given.folder, given.tuning, given.claims or count)
        with tempfile.TemporaryDirectory() as scratch:
            results[name] = scores(claim_set.claims, claim_set.check(Path(scratch)))
            if given.second_reader:
                reader = {"claims.enabled": False, "second_reader.enabled": True}
                posts = claim_set.check(
                    Path(scratch), reader | {"claims.vlm": TEXT_MODEL | {"model": given.second_reader}}
                )
                alone = [post | {"finding": post["second_reading"]} for post in posts]
                results[name]["both_readers"] = scores(claim_set.claims, posts)
                results[name]["second_reader_alone"] = scores(claim_set.claims, alone)
        print(f"{name}: {results[name]} in {time.monotonic() - started:.0f} s", flush=True)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
