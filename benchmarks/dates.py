"""Scores publication dates on news pages: python -m benchmarks.dates [../shared/data/news-pages]"""

import argparse
import gzip
import json
from collections.abc import Sequence
from datetime import UTC, date
from pathlib import Path

import trafilatura
from trafilatura.settings import set_date_params

from xpose_ray.web.extract import extract_article

DEFAULT_FOLDER = Path(__file__).parents[2] / "shared" / "data" / "news-pages"


def score(found: Sequence[date | None], gold: Sequence[date]) -> dict[str, int]:
    dated = [(day, right) for day, right in zip(found, gold, strict=True) if day]
    return {
        "right": sum(day == right for day, right in dated),
        "too_early": sum(day < right for day, right in dated),
        "too_late": sum(day > right for day, right in dated),
        "empty": len(gold) - len(dated),
        "total": len(gold),
    }


def trafilatura_day(html: bytes, url: str, thorough: bool) -> date | None:
    day = trafilatura.extract_metadata(html, url, date_config=set_date_params(thorough)).date
    return date.fromisoformat(day) if day else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=DEFAULT_FOLDER)
    folder = parser.parse_args().folder
    labels = json.loads((folder / "eval_mediacloud_2020.json").read_text(encoding="utf-8"))
    dated = {url: label for url, label in labels.items() if isinstance(label["date"], str)}
    gold = [date.fromisoformat(label["date"]) for label in dated.values()]
    pages = [(gzip.decompress((folder / "html" / f"{x['file']}.gz").read_bytes()), url) for url, x in dated.items()]

    times = [extract_article(html, url).dates.published_at for html, url in pages]
    # The gold day is the publisher's, so a time is read at the offset that the page gave it.
    days = [time.date() if time else None for time in times]
    others = {
        "even_pages": score(days[::2], gold[::2]),
        "odd_pages_held_out": score(days[1::2], gold[1::2]),
        "by_utc_day": score([time.astimezone(UTC).date() if time else None for time in times], gold),
        "trafilatura_thorough": score([trafilatura_day(*page, thorough=True) for page in pages], gold),
        "trafilatura_quick": score([trafilatura_day(*page, thorough=False) for page in pages], gold),
    }
    for name, counts in {"all_pages": score(days, gold), **others}.items():
        print(f"{name:22}", "  ".join(f"{kind} {count:3}" for kind, count in counts.items()))
    print(json.dumps({**score(days, gold), **others}))


if __name__ == "__main__":
    main()
