"""Reading any file ends in a result that can be stored or in a clear error, in little time and memory.

XPOSE_FUZZ_ROUNDS sets how many files each reader gets, and XPOSE_FUZZ_SEED which. A reader is one line of `CASES`.
"""

import gzip
import io
import json
import os
import random
import re
import resource
import signal
import traceback
import zipfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import contextmanager, suppress
from email.message import EmailMessage
from typing import Any, NamedTuple

import openpyxl
import psutil
import pyarrow as pa
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base
from pyarrow import parquet

from tests.helpers import SCHEMAS, article, picture
from tests.sites import atom, rss, shell, story
from tests.sources import test_fact_checks as reviews
from tests.sources import test_platforms as exports
from tests.sources.test_clips import film, shots
from tests.sources.test_saved_pages import HTML, STORY, other_record, record, revisit, wacz
from tests.web.test_pdf import line, paragraph, pdf
from xpose_ray.config import Config
from xpose_ray.errors import ItemError, XposeError
from xpose_ray.evidence.image_origin.credentials import read_credentials
from xpose_ray.evidence.image_origin.metadata import read_metadata
from xpose_ray.evidence.image_origin.stage import summary_of
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.sources.clip_files import frame_files
from xpose_ray.sources.credibility_lists import read_low_credibility
from xpose_ray.sources.fact_checks import import_fact_checks
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.links.markup import post_on_page
from xpose_ray.sources.links.pages import listed_in
from xpose_ray.sources.post_rows import post_row
from xpose_ray.sources.posts import PostTable
from xpose_ray.sources.saved_pages import read_saved, story_photos
from xpose_ray.web.extract import extract_article
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.workspace import to_arrow

pytestmark = pytest.mark.slow

ROUNDS, SEED = int(os.environ.get("XPOSE_FUZZ_ROUNDS", "150")), os.environ.get("XPOSE_FUZZ_SEED", "0")
MAX_CPU_S, MAX_MORE_BYTES = 20, 2 * 2**30
CONFIG = Config()

ODD_VALUES = [None, True, 0, -1, 2**70, 1e308, float("nan"), "", " ", "\0", "\ud83d", "../a", "http://[", "9" * 5000]
ODD_VALUES += [[], {}, [None], [[]], [{}], ["a", 1], {"a": {}}, "<", "0000-00-00", "9999-12-31T23:59:59-23:00"]
ODD_BYTES = [b"\0", b"\xff", b"\r", b"\n", b'"', b",", b"<", b"&#0;", b"\\", b"\xe2\x80\x8e", b"\xf0\x9f\x98\x80"]
ODD_BYTES += [b"[" * 3000, b"<div>" * 300, b" " * 20_000, b"a-" * 10_000]
ODD_NUMBERS = [b"0", b"-1", b"99", b"4294967296", b"1e999", b"9" * 5000]


def posts(file, workspace):
    table = PostTable.open(file, CONFIG.imports)
    to_arrow([post_row(post, {}) for post in table.posts(defaultdict(list))], SCHEMAS["posts"])
    return table.summary


def pages(file, workspace):
    for page in read_saved(workspace, file, file.parent):
        if page.error:
            raise page.error
        read = extract_article(page.html, page.url)
        to_arrow([read.page_row(page.url)], SCHEMAS["pages"])
        to_arrow(read.ratings(page.url or page.origin), SCHEMAS["fact_checks"])


def fact_checks(file, workspace):
    import_fact_checks(Importer(workspace, "fuzz"), [file], CONFIG)


def addresses(file, workspace):
    return listed_in(file)


def linked_post(file, workspace):
    return post_on_page(file.read(), "https://chirp.example/mira/1"), story_photos(file.read(), "https://a.example/")


def frames(file, workspace):
    return frame_files(file.read())


def origin(file, workspace):
    return summary_of(read_credentials(data := file.read()), read_metadata(data, with_position=True))


def sites(file, workspace):
    return read_low_credibility(file)


class Case(NamedTuple):
    name: str
    """The file's, since its suffix chooses the reader."""
    read: Callable[[File, Workspace], object]
    content: Any
    """Bytes, or a JSON value."""
    wrap: Callable[[bytes], bytes] = bytes
    """Puts the changed content into its file."""
    share: float = 1
    """Of the rounds, for a reader that is slow."""


def workbook():
    book = openpyxl.Workbook()
    for row in (["id", "text", "date", "image"], [1, "Dam", exports.WHEN.date(), '=HYPERLINK("a.jpg","View")']):
        book.active.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


def parquet_file():
    columns = {"id": [1], "text": ["Dam"], "date": [exports.WHEN], "image": [["a.jpg"]]}
    parquet.write_table(pa.table(columns), data := io.BytesIO(), compression="none", store_schema=False)
    return data.getvalue()


def mhtml():
    message = EmailMessage()
    message.set_content(PAGE.decode(), "html", cte="quoted-printable", headers=["Content-Location: https://a.example/"])
    message.add_related(picture(size=(8, 8)), "image", "jpeg", headers=["Content-Location: https://a.example/a.jpg"])
    message.set_boundary("part")
    return message.as_bytes()


def dated_photo():
    exif = Image.Exif()
    exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = "2025:03:14 09:00:00"
    exif.get_ifd(IFD.GPSInfo).update({1: "N", 2: (1.0, 2.0, 3.0), 3: "W", 4: (4.0, 5.0, 6.0)})
    Image.new("RGB", (8, 8)).save(data := io.BytesIO(), "JPEG", exif=exif, xmp=b"<a dcterms:provenance='c2pa'/>")
    return data.getvalue()


def in_a_page(markup):
    return reviews.fact_check_page(reviews.script("@")).replace(b'"@"', markup)


PAGE = article(
    "Pier", STORY, '<img src="a.jpg" srcset="b.jpg 2x">', head='<link rel="canonical" href="http://a.example">'
)
RECORDS = [
    record("a", PAGE, HTML, "Content-Encoding: gzip", "Transfer-Encoding: chunked"),
    revisit("a.jpg", "image/jpeg", WARC_Payload_Digest="sha1:A", WARC_Date=exports.ISO),
    other_record("resource", "https://a.example/c", b"JFIF", Content_Type="image/jpeg", WARC_Payload_Digest="sha1:A"),
]
REPORT = (
    paragraph("It hit 340^1^ homes on 2 km^2^, recommen-", "ded |CBD|") + line(60, "1 Note", 8) + line(30, "Page 1")
)
ROW = {"id": 1, "text": "Dam", "date": exports.ISO, "image": ["a.jpg"], "label": "false", "helpfulness": 5}
TWEETS = [
    {"tweet": exports.V1 | {"entities": {"media": [exports.VIDEO]}}},
    {"retweeted_status": exports.V1} | exports.V1,
]
OUTBOX = {"orderedItems": [{"type": "Create", "object": exports.NOTE}]}
FACEBOOK = {
    "timestamp": exports.SECONDS,
    "data": [{"post": "Dam"}],
    "attachments": [{"data": [{"media": exports.MEDIA}]}],
}

POSTING = {
    "@type": "SocialMediaPosting",
    "text": "<p>Dam<br>burst</p>",
    "headline": "Dam",
    "datePublished": exports.ISO,
}

CASES = [
    Case("posts.csv", posts, b'id,text,date,image,split\n1,"Dam, burst",14/03/2025 08:00,a.jpg,test\n2,Pier,,,\n'),
    Case("posts.csv.gz", posts, gzip.compress(b"text\nDam\n", mtime=0)),
    Case("rows.json", posts, [ROW, ROW | {"id": 2}]),
    Case("columns.json", posts, {"columns": list(ROW), "data": [list(ROW.values())]}),
    Case("posts.xlsx", posts, workbook()),
    Case("posts.parquet", posts, parquet_file(), share=0.04),
    Case("tweets.js", posts, TWEETS, lambda data: b"window.YTD.tweets.part0 = " + data),
    Case("twarc.jsonl", posts, exports.PAGE, lambda data: data + b"\n" + data),
    Case("telegram.json", posts, {"chats": {"list": [exports.CHAT | {"messages": [exports.MESSAGE] * 2}]}}),
    Case("mastodon.json", posts, [exports.TOOT, OUTBOX]),
    Case("bluesky.json", posts, {"thread": {"post": exports.SKEET, "replies": [{"post": exports.GALLERY}]}}),
    Case("meta.json", posts, [{"participants": [], "messages": [exports.SENT]}, {"media": [exports.MEDIA]}, FACEBOOK]),
    Case("zeeschuimer.json", posts, [exports.CAPTURE, exports.INSTAGRAM | {"item_id": 2, "data": exports.GRAPH}]),
    Case("android.txt", posts, exports.ANDROID.encode()),
    Case("ios.txt", posts, exports.IOS.encode()),
    Case("page.html", pages, PAGE),
    Case("json-ld.html", pages, reviews.REVIEW, in_a_page),
    Case("microdata.html", pages, reviews.fact_check_page(reviews.MICRODATA)),
    Case("page.mhtml", pages, mhtml()),
    Case("crawl.warc", pages, b"".join(RECORDS)),
    Case("crawl.wacz", pages, wacz(RECORDS[:2], RECORDS[2:])),
    Case("report.pdf", pages, pdf(REPORT, REPORT.replace("Page 1", "Page 2"))),
    Case("feed.json", fact_checks, {"dataFeedElement": [{"item": [reviews.REVIEW]}]}, share=0.2),
    Case("reply.json", fact_checks, {"claims": [reviews.CLAIM]}, share=0.2),
    Case("checks.csv", fact_checks, b"url,claim,rating,date\nhttps://a.example/1,Dam,False,2025-03-14\n", share=0.2),
    Case("feed.rss", addresses, rss("https://a.example/1", "/2").encode()),
    Case("feed.atom", addresses, atom("https://a.example/1", exports.ISO).encode()),
    Case("links.txt", addresses, b"url\n# News\nhttps://a.example/1\n"),
    Case("article.html", linked_post, story().encode()),
    Case("post.html", linked_post, POSTING, lambda data: shell("", "@").encode().replace(b'"@"', data)),
    Case("clip.mp4", frames, film(shots(1, 2)), share=0.3),
    Case("photo.jpg", origin, dated_photo()),
    Case("sites.txt", sites, b"# Domains\n0.0.0.0 a.example\nhttps://b.example/news\n"),
    Case("sites.csv", sites, b"domain,credibility_score\na.example,0.2\nb.example,0.9\n"),
    Case("sites.json", sites, [{"domain": "a.example", "rating": "low"}]),
]


def with_other_structure(value, rng):
    """A copy in which one value is missing, repeated or of another type."""
    top = [json.loads(json.dumps(value))]
    places, waiting = [], [top]
    for holder in waiting:
        keys = list(holder) if isinstance(holder, dict) else range(len(holder))
        places += [(holder, key) for key in keys]
        waiting += [holder[key] for key in keys if isinstance(holder[key], dict | list)]
    holder, key = rng.choice(places)
    if holder is not top and rng.random() < 0.2:
        del holder[key]
    else:
        holder[key] = rng.choice([*ODD_VALUES, [holder[key]] * 2, {"@value": holder[key]}])
    return top[0]


def with_other_bytes(data, rng):
    if zipfile.is_zipfile(io.BytesIO(data)) and rng.random() < 0.7:
        with suppress(zipfile.BadZipFile, NotImplementedError):
            return with_another_member(zipfile.ZipFile(io.BytesIO(data)), rng)
    if (numbers := list(re.finditer(rb"\d+", data))) and rng.random() < 0.25:
        start, end = rng.choice(numbers).span()
        return data[:start] + rng.choice(ODD_NUMBERS) + data[end:]
    start = rng.randrange(len(data) + 1)
    end = start + rng.choice([0, 1, 1, 1, 4, 40, len(data)])
    middle = rng.choice([b"", rng.choice(ODD_BYTES), rng.randbytes(min(end - start, 40)), data[start:end] * 3])
    return data[:start] + middle + data[end:]


def with_another_member(archive, rng):
    chosen = rng.choice(archive.namelist())
    with zipfile.ZipFile(data := io.BytesIO(), "w") as copy:
        for name in archive.namelist():
            content = archive.read(name)
            copy.writestr(zipfile.ZipInfo(name), with_other_bytes(content, rng) if name == chosen else content)
    return data.getvalue()


def as_bytes(content):
    return content if isinstance(content, bytes) else json.dumps(content).encode()


def mutated(content, rng):
    # An archive whose directory is damaged could not be opened for a second change.
    times = 1 if as_bytes(content).startswith(b"PK") else rng.choice([1, 1, 2, 4])
    for _ in range(times):
        by_bytes = isinstance(content, bytes) or rng.random() < 0.15
        content = with_other_bytes(as_bytes(content), rng) if by_bytes else with_other_structure(content, rng)
    return as_bytes(content)


@contextmanager
def capped():
    """Time is the processor's, so that a busy machine fails nothing."""
    limits = resource.getrlimit(resource.RLIMIT_AS)
    handler = signal.signal(signal.SIGPROF, lambda *_: pytest.fail(f"Reading took over {MAX_CPU_S} s."))
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MAX_MORE_BYTES, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, MAX_CPU_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, limits)
        signal.signal(signal.SIGPROF, handler)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_changed_file_gives_a_result_or_a_clear_error(case, tmp_path):
    (path := tmp_path / case.name).write_bytes(case.wrap(as_bytes(case.content)))
    file, workspace = File.existing(path), open_workspace(tmp_path / "work", create=True)
    # The file as it was must be readable, or its changes would never reach the reader.
    case.read(file, workspace)
    faults = {}
    for number in range(round(ROUNDS * case.share)):
        path.write_bytes(case.wrap(mutated(case.content, random.Random(f"{SEED} {case.name} {number}"))))
        try:
            with capped(), suppress(XposeError, ItemError):
                case.read(file, workspace)
        except (Exception, pytest.fail.Exception) as error:  # noqa: BLE001 - each kind is reported below
            kept = path.rename(tmp_path / f"{number}-{case.name}")
            place = traceback.extract_tb(error.__traceback__)[-1]
            faults.setdefault((type(error), place.lineno), f"{kept}: {error!r:.200} at {place.filename}:{place.lineno}")
    assert not faults, "\n".join(faults.values())
