"""Scores caption extraction against MR2's own: python -m benchmarks.captions [--read 30]"""

import argparse
import gzip
import json
import random
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from trafilatura import load_html

from xpose_ray.evidence.captions.descriptions import Description, caption_lines, describe
from xpose_ray.evidence.captions.pictures import locate, page_pictures

DEFAULT_FOLDER = Path(__file__).parents[2] / "shared" / "data"


def saved_results(folder: Path) -> Iterator[tuple[dict[str, Any], bytes]]:
    """Each reverse search result that has its page, or should have because it is captioned."""
    for file in sorted(folder.rglob("inverse_annotation.json")):
        groups = [group for group in json.loads(file.read_bytes()).values() if isinstance(group, list)]
        for result in (entry for group in groups for entry in group if isinstance(entry, dict)):
            page = file.parent / PurePosixPath(result["html_path"]).name
            if page.is_file() or result.get("caption"):
                yield result, page.read_bytes() if page.is_file() else b""


def descriptions_of(result: dict[str, Any], html: bytes) -> list[Description] | None:
    """None if the image is not located."""
    tree = load_html(html)
    pictures = [] if tree is None else page_pictures(tree, result["page_link"])
    copies = locate(pictures, [result["image_link"]])
    return describe(copies, pictures) if copies else None


def score_mr2(folder: Path) -> dict[str, float]:
    """Credits and file names count, since MR2 keeps them. Titles do not, since they need no locating."""
    entries = found = extracted = right = uncaptioned = located = 0
    for result, html in saved_results(folder):
        descriptions = descriptions_of(result, html)
        if not result.get("caption"):
            uncaptioned, located = uncaptioned + 1, located + (descriptions is not None)
            continue
        gold = [" ".join(text.split()) for text in result["caption"].values()]
        texts = dict.fromkeys(description.text for description in descriptions or ())
        matching = sum(any(string in text for string in gold) for text in texts)
        entries, found = entries + 1, found + bool(matching)
        extracted, right = extracted + len(texts), right + matching
    return {
        "recall": found / entries,
        "found": found,
        "entries": entries,
        "precision": right / max(extracted, 1),
        "right": right,
        "extracted": extracted,
        "uncaptioned_located": located,
        "uncaptioned": uncaptioned,
    }


def news_figures(folder: Path) -> Iterator[tuple[str, str, list[str]]]:
    """For each photo in a `figure`: its page's file, its address, and the lines kept when it is sought by that."""
    for url, label in json.loads((folder / "eval_mediacloud_2020.json").read_bytes()).items():
        tree = load_html(gzip.decompress((folder / "html" / f"{label['file']}.gz").read_bytes()))
        pictures = [] if tree is None else page_pictures(tree, url)
        in_figures = (picture.photo_url for picture in pictures if picture.element.xpath("ancestor::figure"))
        for image in dict.fromkeys(filter(None, in_figures)):
            yield label["file"], image, caption_lines(None, describe(locate(pictures, [image]), pictures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=DEFAULT_FOLDER)
    parser.add_argument("--read", type=int, default=0, help="print this many news figures, each from another page")
    parser.add_argument("--seed", type=int, default=0, help="seeds that sample")
    options = parser.parse_args()

    scores = score_mr2(options.folder / "mr2-sample")
    figures = list(news_figures(options.folder / "news-pages"))
    described = [figure for figure in figures if figure[2]]
    random.Random(options.seed).shuffle(described)
    one_a_page = list({figure[0]: figure for figure in described}.values())
    sample = random.Random(options.seed).sample(one_a_page, min(options.read, len(one_a_page)))
    for number, (file, image, lines) in enumerate(sample, 1):
        print(f"{number}. {file} {image}", *lines, sep="\n    ")

    print("recall    {recall:.2f}  ({found} of {entries} captioned entries)".format(**scores))
    print("precision {precision:.2f}  ({right} of {extracted} texts extracted for them)".format(**scores))
    print("Located on {uncaptioned_located} of the {uncaptioned} saved pages with no caption in MR2.".format(**scores))
    print(f"{len(described):,} of {len(figures):,} news figures have a text, on {len(one_a_page)} pages.")
    print(json.dumps({**scores, "news_figures": len(figures), "news_figures_described": len(described)}))


if __name__ == "__main__":
    main()
