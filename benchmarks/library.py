"""Times `check` on one new post, just after one page was added, in two libraries: python -m benchmarks.library"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path

import xpose_ray

WORDS_PER_PAGE = 300
VOCABULARY = 50_000


def write_pages(file: Path, first: int, count: int) -> Path:
    """Invented words, with the frequencies that real ones have."""
    chance = random.Random(0)
    words = ["".join(chance.choices("bcdfgklmnprstvaeiou", k=chance.randint(4, 9))) for _ in range(VOCABULARY)]
    weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    chance.seed(first)
    with file.open("w") as lines:
        for number in range(first, first + count):
            text = chance.choices(words, cum_weights=weights, k=WORDS_PER_PAGE)
            body = " ".join(f"The {' '.join(text[n : n + 15])}." for n in range(0, WORDS_PER_PAGE, 15))
            print(
                json.dumps({"url": f"https://a.example/{number}", "title": " ".join(text[:6]), "text": body}),
                file=lines,
            )
    return file


def checked_in(workspace: Path, text: str) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-m", "xpose_ray", "check", "-w", str(workspace), "--text", text]
    subprocess.run(command, check=True, capture_output=True)
    return round(time.perf_counter() - started, 1)


def measure(folder: Path, pages: int) -> dict[str, float]:
    workspace, file = folder / f"work-{pages}", write_pages(folder / "pages.jsonl", 0, pages)
    started = time.perf_counter()
    xpose_ray.import_data("pages", file, workspace)
    import_s = round(time.perf_counter() - started, 1)
    first_s, later = checked_in(workspace, "The ferry to Gullhaven is cancelled."), []
    for number in range(2):
        page = {"url": f"https://b.example/{number}", "text": f"Tram line {number} in Vellmark runs as usual."}
        (folder / "one.jsonl").write_text(json.dumps(page))
        xpose_ray.import_data("pages", folder / "one.jsonl", workspace)
        later.append(checked_in(workspace, f"Tram line {number} in Vellmark has been closed."))
    return {"import_s": import_s, "first_check_s": first_s, "check_s": min(later)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, nargs=2, default=[5000, 50_000])
    with tempfile.TemporaryDirectory() as folder:
        small, large = (measure(Path(folder), pages) for pages in parser.parse_args().pages)
    print(json.dumps({"time_ratio": round(large["check_s"] / small["check_s"], 2), "small": small, "large": large}))


if __name__ == "__main__":
    main()
