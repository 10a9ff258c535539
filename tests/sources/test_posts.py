import base64
import json
from datetime import UTC, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from aiohttp import web

import xpose_ray
from tests.helpers import picture, rows, table_files, write_csv
from tests.web_server import WebServer
from xpose_ray import InputError
from xpose_ray.common.dates import parse_time
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.sources.tabular.cells import listed_images
from xpose_ray.workspace.keys import content_id

TEXT = 'Le café de Zürich a déjà fermé; "très triste", dit-elle'
MAY_FIRST = datetime(2024, 5, 1, 12, 30, tzinfo=UTC)
QUOTED = '"' + TEXT.replace('"', '""') + '"'
RECORD = {"id": "007", "text": TEXT, "posted_at": "2024-05-01T12:30:00Z", "label": "fake", "desk": "A"}


def load(file, workspace, **settings):
    return xpose_ray.import_data("posts", file, workspace, overrides={f"imports.{k}": v for k, v in settings.items()})


def workbook(file, *records):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("data")
    for record in records:
        sheet.append(record)
    book.save(file)
    return file


CLEAN = f"id,text,posted_at,label,desk\n007,{QUOTED},2024-05-01 12:30,fake,A\n"
SAVED_AS = {
    "clean.csv": CLEAN.encode(),
    "bom.csv": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "windows.csv": CLEAN.encode("cp1252"),
    "unicode.txt": f"id\ttext\tposted_at\tlabel\tdesk\n007\t{TEXT}\t1714566600\tfake\tA\n".encode("utf-16"),
    "semicolons.csv": (
        f"Posts, May\n\nID;Tweet Text;Date;Label;desk;\n007;{QUOTED};1 May 2024 14:30 +02:00; FAKE;A;\n;;\n"
    ).encode(),
    "typed.csv": f"sep=,\nid, text, posted_at, label, desk\n007, {QUOTED} , 2024-05-01 12:30, Fake., A\n".encode(),
    "joined.csv": CLEAN.encode("utf-8-sig") * 2,
    "columns.json": json.dumps({name: {"0": cell} for name, cell in RECORD.items()}).encode(),
    "keyed.json": json.dumps({"0": RECORD}).encode(),
    "split.json": json.dumps({"columns": list(RECORD), "index": [0], "data": [list(RECORD.values())]}).encode(),
    "archive.json": json.dumps([{"tweet": RECORD}]).encode(),
    "api.json": json.dumps({"errors": [{"title": "Not found"}], "data": [RECORD]}).encode(),
    "list.json": json.dumps([RECORD], indent=2).encode(),
    "wrapped.json": json.dumps({"count": 1, "data": [RECORD]}).encode(),
    "lines.jsonl": f"{json.dumps(RECORD)}\n\n".encode(),
}


@pytest.mark.parametrize("name", [*SAVED_AS, "posts.parquet", "posts.xlsx"])
def test_however_a_file_was_saved_the_post_is_the_same(name, tmp_path, workspace):
    file = tmp_path / name
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist([{**RECORD, "posted_at": MAY_FIRST}]), file)
    elif name.endswith(".xlsx"):
        workbook(file, ["Title"], list(RECORD), ["007", TEXT, MAY_FIRST.replace(tzinfo=None), "Fake", "A"])
    else:
        file.write_bytes(SAVED_AS[name])
    assert ("imports.encoding" in load(file, workspace).notes[0]) == (name == "windows.csv")
    assert rows("posts", workspace, "post_id", "text", "posted_at", "label", "language", "extra") == [
        {
            "post_id": "007",
            "text": TEXT,
            "posted_at": MAY_FIRST,
            "label": "fake",
            "language": "fr",
            "extra": '{"desk": "A"}',
        }
    ]
    assert open_workspace(workspace).manifest.misleading == ["fake"]


def test_importing_twice_adds_nothing_and_an_edit_updates(tmp_path, workspace):
    for label, change in [("true", "added"), ("true", "unchanged"), ("false", "updated"), ("true", "updated")]:
        before = table_files(workspace)
        report = load(write_csv(tmp_path / "p.csv", ["text", "label"], ["A post", label]), workspace)
        assert report.counts["posts"] == {change: 1}
        assert rows("posts", workspace, "label") == [label]
        assert (table_files(workspace) == before) == (change == "unchanged")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("body\nHello", "no column 'text'.*imports.columns.text"),
        ("id,text\n1,A\n1,B", "row 3 has the id 1, as has p.csv, row 2"),
        ("id,text\n1,A\n1.88278427955983e+18,B", r"row 3: the id 1.88278427955983e\+18 .* lost digits"),
        ("id,text\n1,A, with a comma", "row 2 has more cells"),
        ('id,text\n1,"Never closed\n2,B', "row 2 has a stray or unclosed quote"),
        ("text,date\nA,01/02/2024", "row 2: 01/02/2024 .* imports.day_first"),
        ("text,date\nA,yesterday", "row 2: cannot read 'yesterday' as a date"),
        ("text,date\nA,May 2024", "lacks the year, month or day"),
        ("text,split\nA,later", "row 2: the split 'later'"),
        ("text,date\nA,2024-05-01 12:30 IST", "row 2: .* abbreviation is ambiguous"),
        ("body,type\nHello,tweet\nAgain,tweet", "no column 'text'; it has: body, type"),
        ("text,Text\nA,B", "two columns named"),
        ("", "has no rows"),
    ],
)
def test_a_bad_file_is_refused_by_row_and_cause_and_changes_nothing(content, message, tmp_path, workspace):
    (tmp_path / "p.csv").write_text(content)
    good = write_csv(tmp_path / "good.csv", ["text"], ["Fine"])
    with pytest.raises(InputError, match=message):
        load([good, tmp_path / "p.csv"], workspace)
    assert table_files(workspace) == []


def test_a_rounded_id_is_taken_from_the_posts_url(tmp_path, workspace):
    url = "https://x.com/someone/status/1882784279559831552"
    load(write_csv(tmp_path / "p.csv", ["id", "text", "link"], ["1.88278427955983e+18", "A", url]), workspace)
    assert rows("posts", workspace, "post_id") == ["1882784279559831552"]
    with pytest.raises(InputError, match="lost digits"):
        load(workbook(tmp_path / "p.xlsx", ["id", "text"], [1882784279559830000, "A"]), workspace)


def test_a_second_file_does_not_overwrite_the_first_unasked(tmp_path, workspace):
    load(write_csv(tmp_path / "a" / "p.csv", ["id", "text"], [1, "First"]), workspace)
    second = write_csv(tmp_path / "b" / "p.csv", ["id", "text"], [1, "Second"])
    with pytest.raises(InputError, match=r"id 1 already belongs to a different post, from .*a/p\.csv"):
        load(second, workspace)
    load(second, workspace, replace=True)
    assert rows("posts", workspace, "text") == ["Second"]


@pytest.mark.parametrize("together", [True, False])
def test_posts_without_ids_in_two_folders_keep_their_own_images_even_once_those_are_gone(tmp_path, workspace, together):
    files = [write_csv(tmp_path / folder / "p.csv", ["text", "image"], ["Look", "1.jpg"]) for folder in "ab"]
    for seed, file in enumerate(files):
        (file.parent / "1.jpg").write_bytes(picture(seed))
    for sources in [files] if together else files:
        load(sources, workspace)
    assert load(files[::-1], workspace).counts["posts"] == {"unchanged": 2}
    (tmp_path / "a" / "1.jpg").unlink()
    load(files[0], workspace)
    assert [open_workspace(workspace).read_blob(blob) for (blob,) in rows("posts", workspace, "images")] == [
        picture(0),
        picture(1),
    ]


def test_a_typo_is_an_edit_but_other_posts_under_the_old_file_name_are_refused(tmp_path, workspace):
    for text, label in [("The dam has brust", "flase"), ("The dam has burst", "false")]:
        load(write_csv(tmp_path / "today.csv", ["id", "text", "label"], [1, text, label]), workspace)
    assert open_workspace(workspace).manifest.classes == ["false"]
    with pytest.raises(InputError, match="different post"):
        load(write_csv(tmp_path / "today.csv", ["id", "text"], [1, "A whale on the beach"]), workspace)
    assert rows("posts", workspace, "text") == ["The dam has burst"]


def test_posts_that_left_the_file_are_reported_and_removed_on_request(tmp_path, workspace):
    for text in ("The dam has brust", "The dam has burst"):
        report = load(write_csv(tmp_path / "p.csv", ["text", "Verdict"], [text, "x"]), workspace)
    assert "Only kept, as `extra`: Verdict" in report.notes[0]
    assert "1 earlier post is no longer in the file" in report.notes[1]
    load(tmp_path / "p.csv", workspace, withdraw_missing=True)
    assert rows("posts", workspace, "text") == ["The dam has burst"]


def test_a_spreadsheets_percentage_is_read_as_shown(tmp_path, workspace):
    book = openpyxl.Workbook()
    for record in (["text", "helpfulness"], ["A", 0.85], ["B", "#N/A"]):
        book.active.append(record)
    book.active["B2"].number_format = "0%"
    book.save(tmp_path / "p.xlsx")
    load(tmp_path / "p.xlsx", workspace)
    assert rows("posts", workspace, "helpfulness") == [85, None]


def test_any_column_can_be_mapped_and_other_dates_settle_the_order(tmp_path, workspace):
    file = write_csv(tmp_path / "p.csv", ["2024", "text", "date"], ["A", "x", "01/02/2024"], ["B", "y", "13/02/2024"])
    xpose_ray.import_data("posts", file, workspace, overrides=["imports.columns.text=2024"])
    first = rows("posts", workspace)[0]
    assert (first["text"], first["posted_at"].month, first["extra"]) == ("A", 2, '{"text": "x"}')


@pytest.mark.parametrize(
    "value",
    [
        *("Wed May 01 12:30:00 +0000 2024", 1714566600000, "1714566600000.0", 45413.520833333, "2024/05/01 12:30"),
        *("2024年5月1日 20:30 GMT+8", "12:30 PM · May 1, 2024", "1. Mai 2024 12:30", "1 de mayo de 2024, 12:30"),
        *("Wed May 01 2024 14:30:00 GMT+0200 (Central European Summer Time)", "May 1, 2024 at 8:30 AM EDT"),
    ],
)
def test_other_spellings_of_a_time(value):
    assert parse_time(str(value), day_first=True) == MAY_FIRST


@pytest.mark.parametrize(
    "cell", ["a, b.jpg; c.png", "a, b.jpg|c.png", '["a, b.jpg", "c.png"]', "['a, b.jpg', 'c.png']"]
)
def test_several_images_in_a_cell(cell):
    assert listed_images(cell) == ["a, b.jpg", "c.png"]


def test_bad_images_are_counted_and_their_posts_kept_until_mended(tmp_path, workspace):
    images = {
        "half.jpg": picture(size=(400, 300))[:2000],
        "dot.jpg": picture(size=(1, 1)),
        "png.jpg": picture(format="PNG"),
        "a/same.jpg": picture(1),
        "b/same.jpg": picture(2),
    }
    for name, data in images.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    file = write_csv(tmp_path / "p.csv", ["text", "image"], *(["A post", name] for name in [*images, "late.jpg"]))
    load(file, workspace)
    stored = [
        [open_workspace(workspace).read_blob(blob) for blob in blobs] for blobs in rows("posts", workspace, "images")
    ]
    assert stored == [[], [], [images["png.jpg"]], [picture(1)], [picture(2)], []]
    assert xpose_ray.status(workspace)["failures"]["import"] == {
        "image_unreadable": 1,
        "image_too_small": 1,
        "image_missing": 1,
    }
    (tmp_path / "late.jpg").write_bytes(picture(3))
    assert load(file, workspace).counts["posts"] == {"unchanged": 5, "updated": 1}
    assert "image_missing" not in xpose_ray.status(workspace)["failures"]["import"]


def test_an_image_url_is_downloaded_once(tmp_path, workspace):
    with WebServer(
        lambda request: web.Response(body=picture(), status=404 if "gone" in request.path else 200)
    ) as server:
        file = write_csv(tmp_path / "p.csv", ["text", "images"], ["A", f"{server.url}/a {server.url}/gone"])
        for _ in range(2):
            xpose_ray.import_data("posts", file, workspace, overrides={"fetch.allow_private_addresses": True})
    assert sorted(server.paths) == ["/a", "/gone", "/gone"]
    assert rows("posts", workspace, "image_sources") == [[f"{server.url}/a"]]
    assert rows("failures", workspace, "reason") == ["image_not_downloaded"]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("text\nOne, two\nThree; four", ["One, two", "Three; four"]),
        (";text\n0;One, two", ["One, two"]),
        (",text,type,media\n0,One,tweet,photo\n1,Two,tweet,photo", ["One", "Two"]),
        ("text,type,media\nOne,tweet,photo\nTwo,reply,video", ["One", "Two"]),
        ("Tweet,,,Check\nid,text,date,label\n1,One,,", ["One"]),
    ],
    ids=["one column", "pandas' index", "values like names", "one such value", "two header rows"],
)
def test_the_header_and_the_delimiter_are_told_from_the_data(content, texts, tmp_path, workspace):
    (tmp_path / "p.csv").write_text(content)
    load(tmp_path / "p.csv", workspace)
    assert rows("posts", workspace, "text") == texts


def test_a_workbook_is_read_as_it_is_shown(tmp_path, workspace):
    book = openpyxl.Workbook()
    for record in (["text", "label"], ["One_x000D_\nline more", "Fake", None, "a note beside"], ["Two"]):
        book.active.append(record)
    book.active.merge_cells("B2:B3")
    book.copy_worksheet(book.active).sheet_state = "hidden"
    book.save(tmp_path / "p.xlsx")
    load(tmp_path / "p.xlsx", workspace)
    assert [tuple(post.values()) for post in rows("posts", workspace, "text", "label", "extra")] == [
        ("One\nline more", "fake", '{"column 4": "a note beside"}'),
        ("Two", "fake", None),
    ]


def test_numbers_as_ids_and_labels_lose_only_their_dressing(tmp_path, workspace):
    digits = "188278427955983155"
    records = [[f'="{digits}1"', "A", "1.0", "7.0"], [f"'{digits}2", "B", "1", "7"], ["NULL", "C", "", ""]]
    load(write_csv(tmp_path / "p.csv", ["id", "text", "label", "group_id"], *records), workspace, misleading="1")
    assert [tuple(post.values()) for post in rows("posts", workspace, "source_id", "label", "group_id")] == [
        (f"{digits}1", "1", "7"),
        (f"{digits}2", "1", "7"),
        (None, None, None),
    ]


def test_an_image_is_found_as_windows_and_macos_would_find_it(tmp_path, workspace):
    (tmp_path / "Photos").mkdir()
    (tmp_path / "Photos" / "Cafe\u0301.JPG").write_bytes(picture())
    load(write_csv(tmp_path / "p.csv", ["text", "image"], ["A", '"photos\\caf\u00e9.jpg"']), workspace)
    assert rows("posts", workspace, "images") == [[content_id(picture())]]


def test_images_that_are_embedded_in_the_table(tmp_path, workspace):
    images = [{"bytes": picture(1), "path": "1.jpg"}, {"bytes": None, "path": None}]
    pq.write_table(pa.table({"text": ["A", "B"], "image": images}), tmp_path / "p.parquet")
    uri = f"data:image/jpeg;base64,{base64.b64encode(picture(2)).decode()}"
    report = load([tmp_path / "p.parquet", write_csv(tmp_path / "p.csv", ["text", "image"], ["C", uri])], workspace)
    assert rows("posts", workspace, "images") == [[content_id(picture(1))], [], [content_id(picture(2))]]
    assert not report.problems


def test_a_parquet_column_of_python_objects_is_refused_unread(tmp_path, workspace):
    class Loaded(pa.ExtensionType):
        def __init__(self):
            super().__init__(pa.binary(), "tests.loaded")

        def __arrow_ext_serialize__(self):
            return b""

        @classmethod
        def __arrow_ext_deserialize__(cls, storage_type, serialized):
            return cls()

    objects = pa.ExtensionArray.from_storage(Loaded(), pa.array([b"x"]))
    pq.write_table(pa.table({"text": ["A"], "thing": objects}), tmp_path / "p.parquet")
    pa.register_extension_type(Loaded())
    try:
        with pytest.raises(InputError, match="thing holds Python objects"):
            load(tmp_path / "p.parquet", workspace)
    finally:
        pa.unregister_extension_type("tests.loaded")
