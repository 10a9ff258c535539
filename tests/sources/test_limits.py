"""Past a limit, the item is named and the rest goes on."""

import gzip
import json

import xpose_ray
from tests.helpers import article, picture, rows, write_csv
from tests.sources.test_pages import BODY, warc_record
from xpose_ray.sources import limits


def sparse(file, mib):
    with file.open("wb") as stream:
        stream.truncate(mib * 2**20 + 1)
    return file


def nested(levels):
    return '{"text": "Deep", "more": ' + "[" * (levels - 1) + "]" * (levels - 1) + "}"


def test_posts_at_a_limit_are_kept_and_those_past_it_are_named(tmp_path, workspace):
    names = [f"{n}.jpg" for n in range(limits.MAX_IMAGES_PER_POST + 1)]
    for name in names:
        (tmp_path / name).write_bytes(picture())
    sparse(tmp_path / "huge.jpg", limits.MAX_IMAGE_MIB)
    posts = [
        {"text": "a" * limits.MAX_TEXT_CHARS, "images": names[1:]},
        {"text": "a" * (limits.MAX_TEXT_CHARS + 1)},
        {"text": "Many", "images": names},
        {"text": "", "likes": 3},
        {"text": "Huge", "images": ["huge.jpg"]},
    ]
    lines = [*map(json.dumps, posts), *map(nested, (100_000, limits.MAX_JSON_DEPTH + 1, limits.MAX_JSON_DEPTH))]
    (tmp_path / "p.jsonl").write_text("\n".join(lines))
    problems = xpose_ray.import_data("posts", tmp_path / "p.jsonl", workspace).problems
    assert "huge.jpg (over 256 MiB)" in problems.pop("image_too_large")[0]
    assert {reason: [item.split(" has ")[0] for item in items] for reason, items in problems.items()} == {
        "text_too_long": ["p.jsonl, row 2"],
        "too_many_images": ["p.jsonl, row 3"],
        "post_is_empty": ["p.jsonl, row 4"],
        "nested_too_deeply": ["p.jsonl, row 6", "p.jsonl, row 7"],
    }
    assert [(post["text"][:4], len(post["images"])) for post in rows("posts", workspace)] == [
        ("aaaa", limits.MAX_IMAGES_PER_POST),
        ("Huge", 0),
        ("Deep", 0),
    ]


def test_a_reply_that_is_too_long_is_named(tmp_path, workspace):
    xpose_ray.import_data("posts", write_csv(tmp_path / "p.csv", ["id", "text"], ["p", "A"]), workspace)
    records = [["p", "a", "a" * (limits.MAX_TEXT_CHARS + 1)], ["p", "b", "Short"]]
    file = write_csv(tmp_path / "r.csv", ["post_id", "id", "text"], *records)
    assert xpose_ray.import_data("replies", file, workspace).problems["text_too_long"][0].startswith("r.csv, row 2")
    assert rows("replies", workspace, "text") == ["Short"]


def test_pages_past_a_limit_are_named_and_the_others_are_kept(tmp_path, workspace):
    (folder := tmp_path / "pages").mkdir()
    sparse(folder / "huge.html", limits.MAX_PAGE_MIB)
    swollen = b" " * (limits.MAX_PAGE_MIB * 2**20 + 1)
    (folder / "packed.html.gz").write_bytes(gzip.compress(swollen, 1))
    records = {"https://a.example/huge": swollen, "https://a.example/": article("After", BODY)}
    (folder / "crawl.warc.gz").write_bytes(b"".join(warc_record(url, "text/html", b) for url, b in records.items()))
    for depth in (200, 100_000):
        (folder / f"{depth}.html").write_bytes(article(f"{depth} deep", "<div>" * depth + f"<p>{BODY}</p>"))
    problems = xpose_ray.import_data("pages", folder, workspace).problems
    assert {reason: [item.removesuffix(": over 64 MiB") for item in items] for reason, items in problems.items()} == {
        "too_large": ["crawl.warc.gz: https://a.example/huge", "huge.html", "packed.html.gz"],
        "nested_too_deeply": ["100000.html"],
    }
    assert rows("pages", workspace, "title") == ["200 deep", "After"]
