"""Scores `check`'s findings on labelled claims, each with its own evidence: python -m benchmarks.findings"""

import argparse
import gzip
import json
import random
import tempfile
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import xpose_ray
from xpose_ray.evidence.findings import NOT_ENOUGH, REFUTED, SUPPORTED
from xpose_ray.workspace.units import Row

DEFAULT_FOLDER = Path(__file__).parents[2] / "shared" / "data" / "claims"
# How many claims of each are checked. The last four have long or many pages, and would take the run past ten minutes.
SETS = {
    **dict.fromkeys(("averitec", "check-covid", "ans-stance", "chef-symmetric"), 120),
    **{"climate-fever": 20, "factcheck-bench": 15, "factores": 40, "aured": 8},
}
OTHER_CLAIMS = "other-claims"
LIBRARY_CLAIMS = 300
DECIDED = (SUPPORTED, REFUTED)


def read_half(folder: Path, tuning: bool) -> list[Row]:
    """In a seeded order. The rules were set on the claims whose id has an even CRC-32, and the others are reported."""
    with gzip.open(folder / "claims.jsonl.gz", "rt", encoding="utf-8") as lines:
        claims = [claim for claim in map(json.loads, lines) if (zlib.crc32(claim["id"].encode()) % 2 == 0) == tuning]
    random.Random(1).shuffle(claims)
    return claims


def check(claims: Sequence[Row], pages: Sequence[Row]) -> list[Row]:
    """As a user would, with the default settings. Only the evidence's text and address are given."""
    with tempfile.TemporaryDirectory() as folder:
        posts = [{"id": claim["id"], "text": claim["claim"]} for claim in claims]
        for name, rows in (("posts", posts), ("pages", pages)):
            Path(folder, f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
        xpose_ray.import_data("pages", f"{folder}/pages.jsonl", f"{folder}/work")
        in_process = {"run.in_process_posts": len(posts)}
        return xpose_ray.check(f"{folder}/posts.jsonl", f"{folder}/work", overrides=in_process, quiet=True).posts


def pages_of(claims: Sequence[Row], tied: bool) -> list[Row]:
    return [
        {"url": page["url"], "text": page["text"], "post_id": claim["id"] if tied else None}
        for claim in claims
        for page in claim["evidence"]
    ]


def rate(flags: Sequence[bool]) -> float | None:
    return round(fmean(flags), 3) if flags else None


def with_own_evidence(claims: Sequence[Row]) -> Row:
    checked = check(claims, pages_of(claims, tied=True))
    pairs = [(claim["label"], post["finding"]) for claim, post in zip(claims, checked, strict=True)]
    labelled = [(label, found) for label, found in pairs if label in DECIDED]
    return {
        "claims": len(claims),
        "supported_or_refuted": len(labelled),
        "decided": rate([found in DECIDED for _, found in labelled]),
        "flipped": rate([found != label for label, found in labelled if found in DECIDED]),
        "not_enough_decided": rate([found in DECIDED for label, found in pairs if label == NOT_ENOUGH]),
    }


def with_others_evidence(claims: Sequence[Row], others: Sequence[Row]) -> Row:
    pages = pages_of(others, tied=False)
    checked = check(claims, pages)
    return {
        "claims": len(claims),
        "pages": len(pages),
        "with_finding": rate([post["finding"] != NOT_ENOUGH for post in checked]),
        "with_quote": rate([bool(post["excerpts"]) for post in checked]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=DEFAULT_FOLDER)
    parser.add_argument("--sets", nargs="+", default=[*SETS, OTHER_CLAIMS], help="folders, or other-claims")
    parser.add_argument("--claims", type=int, help="how many of each set to check")
    parser.add_argument("--library", type=int, default=LIBRARY_CLAIMS, help="other claims whose evidence is searched")
    parser.add_argument("--tuning", action="store_true", help="use the half on which the rules were set")
    given, results = parser.parse_args(), {}
    for name in given.sets:
        started, folder = time.monotonic(), given.folder / ("averitec" if name == OTHER_CLAIMS else name)
        claims = read_half(folder, given.tuning)[: given.claims or SETS.get(name, 120)]
        if name == OTHER_CLAIMS:
            results[name] = with_others_evidence(claims, read_half(folder, not given.tuning)[: given.library])
        else:
            results[name] = with_own_evidence(claims)
        print(f"{name}: {results[name]} in {time.monotonic() - started:.0f} s", flush=True)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
