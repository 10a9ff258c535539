"""The peak memory and time of importing generated Community Notes ratings: `python -m benchmarks.ratings`."""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from pathlib import Path

import xpose_ray

FIRST_NOTE_ID, FIRST_POST_ID = 1_900_000_000_000_000_000, 1_800_000_000_000_000_000
LEVELS = ("HELPFUL", "SOMEWHAT_HELPFUL", "NOT_HELPFUL")
ROWS_AT_ONCE = 50_000
# X's ratings have 35 columns, most of them flags that the import does not read.
OTHER_FLAGS = 28
NOTE = {
    "classification": "MISINFORMED_OR_POTENTIALLY_MISLEADING",
    "summary": "The photo is from 2019.",
    **dict.fromkeys(("trustworthySources", "misleadingFactualError"), "1"),
    **dict.fromkeys(("misleadingMissingImportantContext", "misleadingManipulatedMedia"), "0"),
    **dict.fromkeys(("notMisleadingFactuallyCorrect", "notMisleadingClearlySatire"), "0"),
    "notMisleadingOutdatedButNotWhenWritten": "0",
}


def generate(folder: Path, notes: int, ratings: int) -> Counter[tuple[int, str]]:
    """Writes one note a post, and one zipped shard of ratings. Gives the votes by note and level."""
    cells = "\t".join(NOTE.values())
    lines = (f"{FIRST_NOTE_ID + n}\t{FIRST_POST_ID + n}\t{cells}\n" for n in range(notes))
    (folder / "notes-00000.tsv").write_text("\t".join(["noteId", "tweetId", *NOTE]) + "\n" + "".join(lines))

    header = ["noteId", "raterParticipantId", "createdAtMillis", "helpful", "notHelpful", "helpfulnessLevel"]
    header += [*(f"flag{n}" for n in range(OTHER_FLAGS)), "ratedOnTweetId"]
    middle, end = "A" * 64 + "\t1761526895266\t0\t0", "0\t" * OTHER_FLAGS + str(FIRST_POST_ID)
    chance = random.Random(0)
    votes: Counter[tuple[int, str]] = Counter()
    with (
        zipfile.ZipFile(folder / "ratings-00000.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("ratings-00000.tsv", "w", force_zip64=True) as shard,
    ):
        shard.write(("\t".join(header) + "\n").encode())
        for start in range(0, ratings, ROWS_AT_ONCE):
            size = min(ROWS_AT_ONCE, ratings - start)
            cast = list(zip(chance.choices(range(notes), k=size), chance.choices(LEVELS, k=size), strict=True))
            votes.update(cast)
            shard.write("".join(f"{FIRST_NOTE_ID + n}\t{middle}\t{level}\t{end}\n" for n, level in cast).encode())
    return votes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ratings", type=int, default=10_000_000)
    parser.add_argument("--notes", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        download, workspace = Path(scratch, "download"), Path(scratch, "workspace")
        download.mkdir()
        votes = generate(download, options.notes, options.ratings)
        command = [sys.executable, "-m", "xpose_ray", "import", "community-notes", download, "-w", workspace]
        started = time.monotonic()
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
        seconds = time.monotonic() - started
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        posts = xpose_ray.read("posts", workspace, columns=["post_id", "helpfulness"]).to_pylist()
    wrong = 0
    for post in posts:
        helpful, _, unhelpful = (votes[int(post["post_id"]) - FIRST_POST_ID, level] for level in LEVELS)
        wrong += post["helpfulness"] != 100 * helpful / max(helpful + unhelpful, 1)
    result = {
        "ratings": options.ratings,
        "posts": len(posts),
        "wrong_helpfulness": wrong,
        "peak_mib": round(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)),
        "seconds": round(seconds, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
