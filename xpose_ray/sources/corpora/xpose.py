"""`import xpose`: X-POSE's public files, and the private text, images, excerpts and articles where they are present."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import lxml.etree

from xpose_ray.config import Config
from xpose_ray.errors import InputError, ItemError
from xpose_ray.sources.credibility_lists import read_low_credibility
from xpose_ray.sources.damage import refusing
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.post_rows import Post, add_posts
from xpose_ray.sources.tabular.cells import Record, TimeColumn
from xpose_ray.sources.tabular.columns import Columns
from xpose_ray.sources.tabular.tables import read_table
from xpose_ray.web.credibility import SourceFilter
from xpose_ray.web.extract import page_row
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Row

CLASSES = ("factually_correct", "miscaptioned")
SPLITS = {"training": "train", "validation": "validation", "testing": "test"}
ROUTES = {"t2t": "text", "i2t": "image", "t1": "text", "lens": "image"}
ARTICLE_FILE = re.compile(r"(?P<post_id>.+)_(?P<search>t1|lens)_result_(?P<number>\d+)\.xml")

_POSTS = {
    "id": ("uniqueID",),
    "tweet": ("tweetId",),
    "text": ("tweetText",),
    "images": ("tweetMediaFiles",),
    "posted_at": ("tweetCreatedAt",),
    "note": ("noteId",),
    "label": ("class",),
}
_VOTES = {"note": ("noteId",), "helpful": ("HELPFUL",), "unhelpful": ("NOT_HELPFUL",)}
_EVIDENCE = {"id": ("id",), "number": ("article_id",), "type": ("evidence_type",)}

# A post's id, the route, and the result's number in that search.
EvidenceId = tuple[str, str, int]


@dataclass(frozen=True)
class _Evidence:
    excerpts: Mapping[EvidenceId, str | None]
    """None where only the public index names the excerpt."""
    dates: Mapping[EvidenceId, datetime | None]
    articles: Mapping[EvidenceId, File]
    stored_dates: Mapping[str, datetime | None]
    """By page id, from an earlier import of the public files."""
    distrusted: SourceFilter


def import_xpose(importer: Importer, sources: Sequence[File], config: Config) -> None:
    """The public and the private files may lie in one folder or in several."""
    files = {file.name: file for source in sources for file in source.files()}

    def table(name: str, columns: Mapping[str, Sequence[str]], required: Sequence[str]) -> list[Record]:
        file = files.get(f"{name}_INTERNAL.csv") or files.get(f"{name}.csv")
        return read_table(file, Columns(columns, required), config.imports).whole() if file else []

    helpfulness = _helpfulness(table("helpfulness_scores", _VOTES, list(_VOTES)))
    posts, excerpts = {}, []
    for name, split in SPLITS.items():
        posts[name] = _posts(table(f"xpose_{name}", _POSTS, ("id", "label")), split, helpfulness)
        excerpts += table(f"minicpm_excerpts_{name}", {**_EVIDENCE, "text": ("article_text",)}, list(_EVIDENCE))
        private, its_evidence = f"xpose_{name}_INTERNAL.csv", f"minicpm_excerpts_{name}_INTERNAL.csv"
        if posts[name] and private in files and its_evidence not in files:
            raise InputError(f"{private} came without its evidence, {its_evidence}.")
    if not any(posts.values()):
        raise InputError(f"There is no xpose_training.csv or xpose_training_INTERNAL.csv under {sources[0].path}.")
    dated = table("evidence_dates", {**_EVIDENCE, "date": ("evidenceDate",)}, [*_EVIDENCE, "date"])
    times = TimeColumn(dated, "date", config.imports.day_first)
    low_credibility = read_low_credibility(files["mbfc_low_cred.json"]) if "mbfc_low_cred.json" in files else []
    evidence = _Evidence(
        excerpts={_evidence_id(record): record.text("text") or None for record in excerpts},
        dates={_evidence_id(record): times.read(record) for record in dated},
        articles={
            (found["post_id"], ROUTES[found["search"]], int(found["number"])): file
            for name, file in files.items()
            if (found := ARTICLE_FILE.fullmatch(name))
        },
        stored_dates=_stored(importer, "pages", "page_id", "published_at"),
        distrusted=SourceFilter(True, low_credibility),
    )

    importer.add_classes(CLASSES, config.imports.misleading)
    complete = set(importer.workspace.query("SELECT post_id FROM posts WHERE text IS NOT NULL")["post_id"].to_pylist())
    stored_helpfulness = _stored(importer, "posts", "post_id", "helpfulness")
    by_post = defaultdict(list)
    for evidence_id in sorted({*evidence.excerpts, *evidence.articles}):
        by_post[evidence_id[0]].append(evidence_id)
    for name, split_posts in posts.items():
        # The public files must not wipe what the private ones gave.
        split_posts = [post for post in split_posts if post.text is not None or post.post_id not in complete]
        if not helpfulness:
            split_posts = [replace(post, helpfulness=stored_helpfulness.get(post.post_id)) for post in split_posts]
        for post in split_posts:
            _add_evidence(importer, post, by_post[post.post_id], evidence)
        add_posts(importer, split_posts, _image_folder(files, sources[0]), origin=f"xpose_{name}.csv")
    if evidence.articles and not low_credibility:
        importer.report.notes.append("Without mbfc_low_cred.json, ablation 5 adds only the social platforms' pages.")
    if not complete and all(post.text is None for split_posts in posts.values() for post in split_posts):
        importer.report.notes.append("These are the public files only: ids, labels and dates, with no text or images.")


def _stored(importer: Importer, table: str, id_column: str, column: str) -> dict[str, Any]:
    return {row[id_column]: row[column] for row in importer.workspace.current(table, [id_column, column]).to_pylist()}


def _helpfulness(records: Sequence[Record]) -> dict[str | None, float]:
    scores = {}
    for record in records:
        with refusing(f"{record.where}: the votes are not numbers", ValueError):
            helpful, unhelpful = (float(record.text(name) or 0) for name in ("helpful", "unhelpful"))
        scores[record.id("note")] = 100 * helpful / (helpful + unhelpful) if helpful else 0
    return scores


def _posts(records: Sequence[Record], split: str, helpfulness: Mapping[str | None, float]) -> list[Post]:
    times, posts = TimeColumn(records, "posted_at", None), []
    for record in records:
        label, note, tweet = record.text("label").lower(), record.id("note"), record.id("tweet")
        if label not in CLASSES or not record.text("id"):
            raise InputError(f"{record.where} needs a uniqueID, and a class of {' or '.join(CLASSES)}.")
        text = record.text("text") or ("" if "_INTERNAL" in record.where else None)
        post = Post(
            record.text("id"),
            text,
            image_sources=[] if text is None else [n.strip() for n in record.text("images").split(",") if n.strip()],
            source_id=tweet,
            posted_at=times.read(record),
            label=label,
            split=split,
            helpfulness=helpfulness.get(note, 0) if helpfulness else None,
            group_id=tweet,
            evidence_imported=True,
            extra={"noteId": note},
        )
        posts.append(post)
    return posts


def _image_folder(files: Mapping[str, File], default: File) -> File:
    private = next((file for name, file in files.items() if re.fullmatch(r"xpose_\w+_INTERNAL\.csv", name)), None)
    if private is None:
        return default
    folders = (private.parent / "images", private.parent.parent / "images")
    return next((folder for folder in folders if folder.is_folder()), folders[0])


def _evidence_id(record: Record) -> EvidenceId:
    number, route = record.id("number") or "", ROUTES.get(record.text("type").lower())
    if not number.isdecimal() or not route:
        raise InputError(f"{record.where} needs a whole article_id, and an evidence_type of t2t or i2t.")
    return record.text("id"), route, int(number)


def _add_evidence(importer: Importer, post: Post, evidence_ids: Sequence[EvidenceId], evidence: _Evidence) -> None:
    """Keeps the pages that have an excerpt, and those that the authors' source filter held back."""
    rows: dict[str, list[Row]] = {"hits": [], "pages": [], "excerpts": []}
    errors = []
    for evidence_id in evidence_ids:
        _, route, number = evidence_id
        excerpt = evidence.excerpts.get(evidence_id)
        page = page_row(None, "", excerpt or "", "snippet")
        try:
            page = _read_article(evidence.articles[evidence_id]) if evidence_id in evidence.articles else page
        except ItemError as error:
            errors.append(error)
        if evidence_id not in evidence.excerpts and not evidence.distrusted.reason(page["url"]):
            continue
        page_id = digest("xpose", f"{post.post_id}_{'t1' if route == 'text' else 'lens'}_result_{number}")
        date = evidence.dates.get(evidence_id) or evidence.stored_dates.get(page_id)
        link = {"post_id": post.post_id, "route": route, "page_id": page_id}
        rows["pages"].append({**page, "page_id": page_id, "published_at": date, "date_source": date and "import"})
        rows["hits"].append({**link, "rank": number + 1, "url": page["url"], "provider": "xpose"})
        if evidence_id in evidence.excerpts:
            rows["excerpts"].append({**link, "kind": "imported", "text": excerpt})
    importer.add("posts' evidence", post.post_id, errors, **rows)


def _read_article(file: File) -> Row:
    """From trafilatura's XML."""
    try:
        document = lxml.etree.fromstring(file.read(), lxml.etree.XMLParser(resolve_entities=False))
    except lxml.etree.XMLSyntaxError as error:
        raise ItemError("article_unreadable", f"{file.name}: {error}") from error
    blocks = (" ".join(" ".join(block.itertext()).split()) for block in document.xpath("//main/*"))
    url = document.get("url") or document.get("source") or document.get("hostname")
    return page_row(url, document.get("title", ""), "\n".join(filter(None, blocks)), "full")
