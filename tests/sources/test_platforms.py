"""Each platform's export gives whole text, photos, UTC time and the platform's id."""

import io
import json
import zipfile
from datetime import UTC, datetime

import openpyxl
import pytest

import xpose_ray
from tests.helpers import picture, rows, write_csv

WHEN, SECONDS, X_TIME = datetime(2025, 3, 14, 8, tzinfo=UTC), 1741939200, "Fri Mar 14 08:00:00 +0000 2025"
ISO, ID = "2025-03-14T08:00:00.000Z", "1900000000000000007"
TEXT, ESCAPED, CUT = "Quay & café: the story is false", "Quay &amp; café: the story is false", "Quay &amp; café: the…"
BYTE_BY_BYTE = TEXT.encode().decode("latin-1")
PHOTO = {"type": "photo", "media_url_https": "media/a.jpg"}
V1 = {"id_str": ID, "created_at": X_TIME, "full_text": ESCAPED, "extended_entities": {"media": [PHOTO]}}
V2 = {"id": ID, "created_at": ISO, "text": CUT, "note_tweet": {"text": TEXT}, "attachments": {"media_keys": ["3_1"]}}
PAGE = {"data": [V2], "includes": {"media": [{"media_key": "3_1", "type": "photo", "url": "media/a.jpg"}]}}
HTML = "<p>Quay &amp; <b>café</b>: the story is false</p>"
TOOT = {"id": ID, "created_at": ISO, "content": HTML, "media_attachments": [{"type": "image", "url": "media/a.jpg"}]}
NOTE = {"id": f"https://s.example/{ID}", "published": ISO, "content": HTML}
NOTE |= {"attachment": [{"mediaType": "image/jpeg", "url": "/media/a.jpg"}]}
SKEET = {"uri": ID, "record": {"$type": "app.bsky.feed.post", "text": TEXT, "createdAt": ISO}}
SKEET |= {"embed": {"images": [{"fullsize": "media/a.jpg"}]}}
MESSAGE = {"id": 7, "date": "2025-03-14T11:00:00", "date_unixtime": str(SECONDS), "photo": "media/a.jpg"}
MESSAGE |= {"text": [{"type": "bold", "text": "Quay"}, " & café: the story is false"]}
CHAT = {"type": "public_channel", "id": 55, "messages": [{"id": 1, "type": "service", "text": ""}, MESSAGE]}
CAPTURE = {"item_id": ID, "source_platform": "twitter.com", "data": {"legacy": V1}}
MEDIA = {"uri": "media/a.jpg", "creation_timestamp": SECONDS}
SENT = {"timestamp_ms": SECONDS * 1000, "content": BYTE_BY_BYTE, "photos": [MEDIA]}


def lines(*values):
    return "\n".join(map(json.dumps, values))


@pytest.fixture
def imported(workspace, tmp_path):
    (tmp_path / "media").mkdir()
    (tmp_path / "media/a.jpg").write_bytes(picture())

    def imported(name, content, **overrides):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if content is not None:
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        report = xpose_ray.import_data("posts", tmp_path / name, workspace, overrides=overrides)
        return rows("posts", workspace), report

    return imported


@pytest.mark.parametrize(
    ("name", "content", "source_id"),
    [
        ("tweets.js", f"window.YTD.tweets.part0 = {json.dumps([{'tweet': V1}])}", ID),
        ("v1.jsonl", {"id_str": ID, "created_at": X_TIME, "text": CUT, "extended_tweet": V1}, ID),
        ("twarc.jsonl", lines(PAGE, {"meta": {"result_count": 0}}, PAGE | {"data": [V2 | {"likes": 2}]}), ID),
        ("capture.ndjson", lines(CAPTURE | {"id": 1}, CAPTURE | {"id": 2}), ID),
        ("result.json", CHAT, "7"),
        ("account.json", {"chats": {"list": [CHAT]}}, "55-7"),
        ("statuses.json", [TOOT], ID),
        ("boosts.json", [{"id": ID, "created_at": ISO, "content": "", "reblog": TOOT}], ID),
        (
            "outbox.json",
            {"orderedItems": [{"type": "Create", "object": NOTE}, {"type": "Announce", "object": "a"}]},
            ID,
        ),
        ("feed.json", {"feed": [{"post": SKEET}]}, ID),
        ("inbox/ana/message_1.json", {"participants": [], "messages": [SENT]}, None),
        ("content/posts_1.json", [{"media": [MEDIA | {"title": BYTE_BY_BYTE}]}], None),
        (
            "posts/yours.json",
            [{"timestamp": SECONDS, "data": [{"post": BYTE_BY_BYTE}], "attachments": [{"data": [{"media": MEDIA}]}]}],
            None,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_an_export(imported, name, content, source_id):
    (post,), report = imported(name, content)
    assert (post["text"], len(post["images"]), post["posted_at"], post["source_id"]) == (TEXT, 1, WHEN, source_id)
    assert not report.problems


def test_a_repost_has_the_whole_text_and_the_photo_of_its_original(imported):
    (post,), _ = imported(
        "v1.jsonl", {"id_str": "8", "text": f"RT @quay: {CUT}", "retweeted_status": V1, "label": "false"}
    )
    assert (post["text"], len(post["images"]), post["label"]) == (f"RT @quay: {TEXT}", 1, "false")


def test_an_archives_long_post_and_photo_are_taken_from_beside_it(imported, tmp_path):
    (tmp_path / "tweets_media").mkdir()
    (tmp_path / f"tweets_media/{ID}-b.jpg").write_bytes(picture())
    (tmp_path / "note-tweet.js").write_text(
        f"window.YTD.n.part0 = {json.dumps([{'noteTweet': {'core': {'text': TEXT}}}])}"
    )
    tweet = V1 | {
        "full_text": CUT,
        "extended_entities": {"media": [PHOTO | {"media_url_https": "http://127.0.0.1/b.jpg"}]},
    }
    (post,), _ = imported("tweets.js", f"window.YTD.tweets.part0 = {json.dumps([{'tweet': tweet}])}")
    assert (post["text"], len(post["images"])) == (TEXT, 1)


def test_two_telegram_chats_may_count_from_the_same_number(imported):
    imported("one.json", CHAT)
    posts, _ = imported("two.json", CHAT | {"id": 56, "messages": [MESSAGE | {"text": "Something else altogether"}]})
    assert [post["post_id"] for post in posts] == ["7", "56-7"]


def test_twarc_csv(imported, tmp_path):
    media = json.dumps([{"type": "photo", "url": "media/a.jpg"}])
    names = ["id", "conversation_id", "author_id", "text", "attachments.media"]
    write_csv(tmp_path / "tweets.csv", names, [ID, ID, 1, "One &gt; two\\nThree", media])
    (post,), _ = imported("tweets.csv", None)
    assert (post["text"], len(post["images"])) == ("One > two\nThree", 1)


def test_a_table_of_ones_own_keeps_its_entities(imported):
    (post,), _ = imported("own.json", [{"id": 1, "text": ESCAPED}])
    assert post["text"] == ESCAPED


def test_a_mapping_reaches_a_nested_field_and_the_import_names_columns_that_it_left(imported):
    row = {"inner": {"parts": [{"body": TEXT}]}, "sent": ISO, "pic": "media/a.jpg"}
    (post,), report = imported("own.jsonl", lines(row, row), **{"imports.columns.text": "inner.parts.0.body"})
    assert post["text"] == TEXT
    assert all(f"--set imports.columns.{hint}" in report.notes[0] for hint in ("posted_at=sent", "image=pic"))


@pytest.mark.parametrize("table", ["id,Claim\n1,Claim\n2,Other\n", "Claim\nClaim\nOther\n"])
def test_a_first_row_that_equals_its_heading_is_a_post(imported, table):
    assert [post["text"] for post in imported("posts.csv", table)[0]] == ["Claim", "Other"]


@pytest.mark.parametrize("written", ["2025-03-14 10:00 EET", "14 March 2025 15:00 WIB", "14/03/2568 08:00"])
def test_named_zones_and_thai_years(imported, written):
    assert imported("posts.csv", f"text,Post Created\nA,{written}\n")[0][0]["posted_at"] == WHEN


def test_a_year_that_two_calendars_share_is_refused(imported):
    with pytest.raises(xpose_ray.InputError, match=r"row 2.*Persian or the Islamic"):
        imported("posts.csv", "text,date\nA,1403/12/24\n")


def test_an_id_that_lost_its_last_digits_is_taken_from_its_link(imported):
    table = (
        "id,text,url\n1900123456789010000,A,https://x.example/a/status/1900123456789012345\n1900123456789020000,B,\n"
    )
    assert [post["post_id"] for post in imported("posts.csv", table)[0]] == [
        "1900123456789012345",
        "1900123456789020000",
    ]


def test_an_image_cell_stands_for_the_target_of_its_link(imported, tmp_path):
    book = openpyxl.Workbook()
    for row in (["text", "image"], ["A", "View photo"], ["B", '=HYPERLINK("media/a.jpg","View")']):
        book.active.append(row)
    book.active["A2"].hyperlink, book.active["B2"].hyperlink = "https://a.example", "media/a.jpg"
    book.save(tmp_path / "posts.xlsx")
    assert [(post["text"], len(post["images"])) for post in imported("posts.xlsx", None)[0]] == [("A", 1), ("B", 1)]


def test_an_open_document_sheet(imported, tmp_path):
    def row(*cells):
        inner = "".join(f"<table:table-cell {cell}</table:table-cell>" for cell in cells)
        return f"<table:table-row>{inner}</table:table-row>"

    words = 'office:value-type="string"><text:p>{}</text:p>'.format
    values = (
        'office:value-type="float" office:value="7">',
        'office:value-type="date" office:date-value="2025-03-14T08:00:00">',
    )
    table = row(*map(words, ("id", "date", "text"))) + row(*values, words(ESCAPED))
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest></manifest:manifest>")
        archive.writestr(
            "content.xml",
            f'<office:document-content><table:table table:name="A">{table}</table:table></office:document-content>',
        )
    (tmp_path / "posts.ods").write_bytes(data.getvalue())
    (post,), _ = imported("posts.ods", None)
    assert (post["post_id"], post["posted_at"], post["text"]) == ("7", WHEN, TEXT)
    with pytest.raises(xpose_ray.InputError, match="not a whole workbook"):
        imported("broken.xls", "text\nA\n")


def test_half_an_emoji_does_not_cut_a_toot_short(imported):
    (post,), _ = imported("statuses.json", [TOOT | {"content": "<p>It burst \ud83d</p><p>is not true</p>"}])
    assert post["text"].endswith("is not true")


@pytest.mark.parametrize(
    "own", [{"includes": "photo"}, {"conversation_id": "1"}, {"timestamp": SECONDS, "attachments": []}]
)
def test_a_row_of_ones_own_is_not_taken_for_a_platforms(imported, own):
    (post,), _ = imported("own.json", [{"id": "1", "text": "A", "date": ISO} | own])
    assert (post["text"], post["posted_at"]) == ("A", WHEN)
