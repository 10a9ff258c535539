"""Scores sentence splitting on WiCE: python -m benchmarks.excerpts_sentences ../shared/data/wice/dev.jsonl"""

import argparse
import json
import re
import time
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from pathlib import Path

from benchmarks.excerpts import read_claims
from xpose_ray.text.sentences import sentence_spans

_PROSE = re.compile(r"[\"“]?[A-Z].{20,}[.?!][\"”]?")


def paragraphs(page: Sequence[str]) -> Iterator[list[str]]:
    """The runs of punctuated sentences, without the headings and menus between them."""
    for is_prose, run in groupby(map(str.strip, page), key=lambda sentence: bool(_PROSE.fullmatch(sentence))):
        if is_prose:
            yield list(run)


def measure(pages: Sequence[Sequence[str]]) -> dict[str, float]:
    """Joins each page's sentences and cuts them again. WiCE's own cuts are a program's, so some are wrong."""
    boundaries = missed = extra = characters = 0
    seconds = 0.0
    for page in pages:
        runs = list(paragraphs(page))
        text = "\n".join(" ".join(run) for run in runs)
        expected = {end - 1 for end in accumulate(len(sentence) + 1 for run in runs for sentence in run)}
        started = time.perf_counter()
        found = {end for _, end in sentence_spans(text)}
        seconds += time.perf_counter() - started
        boundaries += len(expected) - len(runs)
        missed += len(expected - found)
        extra += len(found - expected)
        characters += len(text)
    return {
        "boundaries": boundaries,
        "missed_rate": round(missed / boundaries, 4),
        "cuts_inside_a_sentence": extra,
        "characters_per_second": round(characters / seconds),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="a WiCE file of JSON lines")
    path = parser.parse_args().path
    if not path.is_file():
        parser.error(f"{path} is not a file")
    print(json.dumps(measure(list(dict.fromkeys(tuple(claim.page) for claim in read_claims(path))))))


if __name__ == "__main__":
    main()
