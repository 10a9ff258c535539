"""Each platform's export gives whole text, photos, UTC time and the platform's id."""

import io
import json
import zipfile
from datetime import UTC, datetime

import openpyxl
import pytest

import xpose_ray
from tests.helpers import picture, rows, write_csv
from xpose_ray.config.imports import ImportSettings
from xpose_ray.sources.files import File
from xpose_ray.sources.posts import PostTable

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
GALLERY = SKEET | {"embed": {"media": {"items": [{"fullsize": "media/a.jpg"}]}}}
INSTAGRAM = {"item_id": ID, "source_platform": "instagram.com"}
GRAPH = {"edge_media_to_caption": {"edges": [{"node": {"text": TEXT}}]}, "taken_at_timestamp": SECONDS}
GRAPH |= {"edge_sidecar_to_children": {"edges": [{"node": {"display_url": "media/a.jpg"}}]}}
GRID = {"caption": {"text": TEXT}, "taken_at": SECONDS, "display_uri": "media/a.jpg"}
VIDEO = {"type": "video", "video_info": {"variants": [{"url": "http://127.0.0.1/a.m3u8"}, {"url": "/v/a.mp4?tag=1"}]}}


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
        ("gallery.json", {"posts": [GALLERY]}, ID),
        ("thread.json", {"thread": {"post": SKEET, "replies": []}}, ID),
        ("thread-v2.json", {"thread": [{"uri": ID, "value": {"post": SKEET}}]}, ID),
        ("graph.ndjson", INSTAGRAM | {"data": GRAPH}, ID),
        ("grid.ndjson", INSTAGRAM | {"data": GRID}, ID),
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


@pytest.fixture
def read(tmp_path):
    """Gives the posts and the summary, and opens no image."""

    def read(name, content, **settings):
        (tmp_path / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        table = PostTable.open(File.existing(tmp_path / name), ImportSettings(**settings))
        return table.posts({}), table.summary

    return read


def test_a_thread_has_its_parents_and_replies_and_counts_those_that_are_gone(read):
    first, second, third = ({"post": SKEET | {"uri": name}} for name in "abc")
    posts, summary = read("thread.json", {"thread": second | {"parent": first, "replies": [{"notFound": True}, third]}})
    assert sorted(post.post_id for post in posts) == ["a", "b", "c"]
    assert "deleted or blocked posts and other records: 1." in summary


def test_a_telegram_album_is_one_post(read):
    sent = [("Ana", 0, ""), ("Ana", 1, "Dam"), ("Ana", 1, "Pier"), ("Ben", 1, ""), ("Ben", 9, "")]
    messages = [
        {"id": n, "from": sender, "date": f"2025-03-14T11:00:0{second}", "text": text, "photo": f"{n}.jpg"}
        for n, (sender, second, text) in enumerate(sent, 1)
    ]
    posts, _ = read("result.json", CHAT | {"messages": messages})
    assert [(post.post_id, post.text, post.image_sources) for post in posts] == [
        ("1", "Dam", ["1.jpg", "2.jpg"]),
        ("3", "Pier", ["3.jpg"]),
        ("4", "", ["4.jpg"]),
        ("5", "", ["5.jpg"]),
    ]


@pytest.mark.parametrize(
    "export",
    [
        CHAT | {"messages": [{"id": 1, "text": "A", "file": "tweets_media/7-a.mp4", "mime_type": "video/mp4"}]},
        {"participants": [], "messages": [{"content": "A", "videos": [{"uri": "tweets_media/7-a.mp4"}]}]},
        {
            "orderedItems": [
                {
                    "type": "Create",
                    "object": {"attachment": [{"mediaType": "video/mp4", "url": "/tweets_media/7-a.mp4"}]},
                }
            ]
        },
        [{"tweet": V1 | {"id_str": "7", "extended_entities": {"media": [VIDEO]}}}],
    ],
    ids=["telegram", "meta", "mastodon", "x"],
)
def test_a_video_in_an_export_is_among_its_posts_images(read, tmp_path, export):
    (tmp_path / "tweets_media").mkdir()
    (tmp_path / "tweets_media/7-a.mp4").touch()
    (post,), summary = read("export.json", export)
    assert post.image_sources == ["tweets_media/7-a.mp4"] and "Left out" not in summary


def test_a_video_that_is_only_linked_to_is_counted(read):
    assert "only links to: 1." in read("v1.json", V1 | {"extended_entities": {"media": [VIDEO]}})[1]


ANDROID = """\
14/03/2025, 07:00 - Messages and calls are end-to-end encrypted.
14/03/2025, 07:30 - Ana changed the group name from "News: Orlen" to "News"
14/03/2025, 08:00 - Ana: IMG-20250314-WA0001.jpg (Datei angehängt)
Look: the dam

[14/03/2025, 06:00:00] Cy: it burst
14/03/2025, 08:01 - Ben: <Media omitted>
14/03/2025, 08:02 - Ben: PTT-20250314-WA0002.opus (file attached)
14/03/2025, 08:03 - Ben: dam.example (really) <This message was edited>
14/03/2025, 08:04 - Ben: VID-20250314-WA0003.mp4 (file attached)
"""
IOS = """\
[3/14/25, 7:00:00\u202fAM] News: \u200eMessages and calls are end-to-end encrypted.\r
[3/14/25, 7:30:00\u202fAM] Ben: \u200eThis message was deleted.\r
\u200e[3/14/25, 8:00:00\u202fAM] ~\u202fAna: Look: the dam

14/03/2025, 06:00 - Cy: it burst \u200e<attached: IMG-20250314-WA0001.jpg>\r
\u200e[3/14/25, 8:01:00\u202fAM] Ben: \u200eimage omitted\r
\u200e[3/14/25, 8:02:00\u202fAM] Ben: \u200e<attached: 00000002-STICKER-2025-03-14-08-02-00.webp>\r
[3/14/25, 8:03:00\u202fAM] Ben: dam.example (really) \u200e<This message was edited>\r
\u200e[3/14/25, 8:04:00\u202fAM] Ben: \u200e<Anhang: VID-20250314-WA0003.mp4>\r
"""


@pytest.mark.parametrize(("chat", "quoted"), [(ANDROID, "[14/03/2025, 06:00:00]"), (IOS, "14/03/2025, 06:00 -")])
def test_a_whatsapp_chat(read, chat, quoted):
    posts, summary = read("_chat.txt", chat)
    assert [(post.text, post.image_sources, post.extra["author"]) for post in posts] == [
        (f"Look: the dam\n\n{quoted} Cy: it burst", ["IMG-20250314-WA0001.jpg"], "Ana"),
        ("dam.example (really)", [], "Ben"),
        ("", ["VID-20250314-WA0003.mp4"], "Ben"),
    ]
    assert posts[0].posted_at == WHEN
    assert (
        "system messages: 2; attachments that were not exported: 1; attachments that are no photo or video: 1"
        in summary
    )


@pytest.mark.parametrize(
    ("start", "hour"),
    [
        ("3/14/25, 12:05\u202fAM -", 0),
        ("14/3/2025, 12:05 p.\xa0m. -", 12),
        ("14.03.25, 8:05 abends -", 20),
        ("[14.3.2025 klo 8.05.00]", 8),
        ("[2025-03-14 20:05:00]", 20),
        ("2025/3/14 下午8:05 -", 20),
        ("2025. 3. 14. 오후 8:05 -", 20),
        ("١٤\u200f/٣\u200f/٢٠٢٥، ٨:٠٥ م -", 20),
    ],
)
def test_whatsapps_clocks(read, start, hour):
    (post,), _ = read("chat.txt", f"{start} Ana: The dam burst")
    assert (post.text, post.posted_at) == ("The dam burst", WHEN.replace(hour=hour, minute=5))


def test_a_chats_day_and_month_are_not_guessed(read):
    with pytest.raises(xpose_ray.InputError, match="day_first"):
        read("chat.txt", chat := "02/03/25, 08:00 - Ana: The dam burst")
    assert read("chat.txt", chat, day_first=True)[0][0].posted_at == WHEN.replace(day=2)


@pytest.mark.parametrize(
    "line",
    [
        "14/03/2025, 08:02 - Ben: https://a.example/a.jpg (file attached)",
        "14/03/2025, 08:02 - Ben: /home/mira/a.jpg (file attached)",
        "[14/03/2025, 08:02:00] Ben: Not true, read <https://a.example/a.jpg>",
        "[14/03/2025, 08:02:00] Ben: <attached: ../a.jpg>.",
    ],
)
def test_what_someone_typed_in_a_chat_is_never_opened(tmp_path, workspace, line):
    (tmp_path / "chat.txt").write_text(line)
    assert not xpose_ray.import_data("posts", tmp_path / "chat.txt", workspace).problems
    assert rows("posts", workspace, "text", "images") == [{"text": line.partition("Ben: ")[2], "images": []}]
