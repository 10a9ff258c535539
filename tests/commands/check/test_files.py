import csv
import json
import re
import shutil
from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import xpose_ray
from tests.commands.check.shared import DAM, QUICK, WHALE
from tests.helpers import DEMO, NO_FINDINGS, rows, write_csv, xpose
from xpose_ray import InputError, SetupError
from xpose_ray.commands.check.columns import added_by_check
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.workspace.labels import by_class

pytestmark = pytest.mark.slow

HEADER = ["Ref no.", "Tweet_Text", "verdict", "=note", "change"]
OWN = [
    ["007", WHALE, "mine", '=HYPERLINK("http://a.example")', "-5"],
    ["3", f"@news {DAM} 🌊 大坝", "", "two\nlines\x0b", "+1.5"],
    ["007", WHALE, "mine", '=HYPERLINK("http://a.example")', "-5"],
    ["1", "Qzx vvk.", "", "", ""],
]


def read_csv(file):
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream))


def read_xlsx(file):
    cells = list(openpyxl.load_workbook(file).active.iter_rows())
    assert "f" not in {cell.data_type for row in cells for cell in row}
    return [[openpyxl.utils.escape.unescape(str(cell.value or "")) for cell in row] for row in cells]


def as_lines(records):
    return [list(records[0]), *(list(record.values()) for record in records)]


READERS = {
    "csv": read_csv,
    "xlsx": read_xlsx,
    "jsonl": lambda file: as_lines([json.loads(line) for line in file.read_text().splitlines()]),
    "parquet": lambda file: as_lines(pq.read_table(file).to_pylist()),
}


@pytest.mark.parametrize("suffix", READERS)
def test_the_users_rows_come_back_whole_and_in_order(check, tmp_path, suffix):
    out = tmp_path / "results" / f"out.{suffix}"
    check(write_csv(tmp_path / "posts.csv", HEADER, *OWN), out=out)
    lines = READERS[suffix](out)
    guarded = [[f"'{c}" if suffix == "csv" and c[:1] in ("=", "@") else c for c in row] for row in [HEADER, *OWN]]
    assert [line[: len(HEADER)] for line in lines] == guarded
    whale, dam, again, nonsense = (dict(zip(lines[0], line, strict=True)) for line in lines[1:])
    assert whale == again
    if suffix == "xlsx":
        assert "whale" in whale["Also found"] and nonsense["Why"] == "No usable quote was found."
        return
    assert "whale" in whale["quote_1"]
    assert any("tarn-dam" in dam[f"link_{n}"] and dam[f"published_{n}"] == "2025-03-14" for n in (1, 2))
    assert (dam["xpose_verdict"], dam["reason"]) == ("unsure", "No model or judge was set.")
    assert (nonsense["reason"], nonsense["quote_1"] or None) == ("No usable quote was found.", None)


def test_types_survive_in_parquet_and_in_a_workbook(check, tmp_path):
    table = pa.table(
        {"text": [DAM, WHALE], "likes": pa.array([1, None], pa.int16()), "account": [2**62 + 1, 5], "none": [None] * 2}
    ).append_column("seen", pa.array([datetime(2025, 3, 14, 9)] * 2))  # noqa: DTZ001
    pq.write_table(table, tmp_path / "posts.parquet")
    check(tmp_path / "posts.parquet", out=tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").select(table.column_names) == table
    check(tmp_path / "posts.parquet", out=tmp_path / "out.xlsx")
    first = next(openpyxl.load_workbook(tmp_path / "out.xlsx").active.iter_rows(min_row=2, values_only=True))
    assert first[:5] == (DAM, 1, str(2**62 + 1), None, table["seen"][0].as_py())


def test_checking_never_changes_a_stored_post(check, library, tmp_path):
    xpose_ray.import_data("posts", write_csv(tmp_path / "old.csv", ["id", "text", "label"], [1, DAM, "fake"]), library)
    report = check(write_csv(tmp_path / "today.csv", ["id", "text"], [1, WHALE], [2, DAM]))
    new, old = (post["post_id"] for post in report.posts)
    assert rows("posts", library, "post_id", "text", "label") == [
        {"post_id": old, "text": DAM, "label": "fake"},
        {"post_id": new, "text": WHALE, "label": None},
    ]
    before = rows("verdicts", library)
    assert [post["post_id"] for post in check(tmp_path / "today.csv").posts] == [new, "1"]
    assert rows("verdicts", library) == before


def test_only_the_posts_asked_about_are_built(check, library, tmp_path):
    check(text=DAM)
    xpose_ray.import_data("posts", write_csv(tmp_path / "later.csv", ["text"], ["Not now."]), library)
    assert check(text=WHALE).build.posts == 1
    assert xpose_ray.status(library)["unfinished_posts"] == 1


def test_a_row_that_cannot_be_read_keeps_its_place_and_says_why(check, library, tmp_path):
    lines = [
        "id,text,date",
        f"1,{DAM},yesterday",
        '2,"Never closed,',
        "3,Too, many,cells",
        f"4,{'a' * 100_001},",
        "5,,",
        f"6,{WHALE},2025-03-14",
        "6,Another with its id,",
        "8,Which month?,01/02/2024",
    ]
    (tmp_path / "posts.csv").write_text("\n".join(lines))
    report = check(tmp_path / "posts.csv", out=tmp_path / "out.csv")
    assert [post["reason"] for post in report.posts] == ["unreadable"] * 5 + ["no_judge"] + ["unreadable"] * 2
    assert {reason: len(found) for reason, found in report.problems.items()} == {
        "row_unreadable": 5,
        "text_too_long": 1,
        "post_is_empty": 1,
    }
    header, *written = read_csv(tmp_path / "out.csv")
    causes = ["'yesterday'", "unclosed quote", "more cells", "100,001", "neither text", "", "the id 6", "day_first"]
    for number, (cells, cause) in enumerate(zip(written, causes, strict=True), 2):
        assert re.search(f"row {number}.*{cause}" if cause else "^$", cells[header.index("problems")])
    assert written[2][:4] == ["3", "Too", " many", "cells"]
    assert rows("posts", library, "text") == [WHALE]


def test_one_post_from_the_command_line_starts_no_ray_and_states_an_earlier_image(library, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    post = ["--text", DAM, "--image", "images/flood.jpg", "--posted-at", "2025-03-14"]
    done = xpose("check", *post, "-w", library, *(f"--set={k}={v}" for k, v in (QUICK | NO_FINDINGS).items()), cwd=DEMO)
    assert done.returncode == 0, done.stderr
    assert "The image is on a page dated 2019-11-08, before the post" in done.stdout
    assert "1 checked: 1 no finding." in done.stdout


def test_an_image_on_a_later_page_is_no_fact(check):
    (post,) = check(text=DAM, images=DEMO / "images/flood.jpg", posted_at="2019-11-08").posts
    assert "earlier_image" not in [fact["kind"] for fact in post["facts"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Name a file"),
        ({"file": DEMO / "posts.csv", "text": DAM}, "not both"),
        ({"file": DEMO / "posts.csv", "out": DEMO / "posts.csv"}, "would overwrite"),
        ({"text": DAM, "out": "out.pdf"}, r"format of out\.pdf"),
        ({"text": DAM, "images": ["gone.jpg"]}, r"gone\.jpg"),
        ({"text": DAM, "out": DEMO / "posts.csv/out.csv"}, "cannot be written"),
        ({"file": "The dam burst"}, "use --text"),
        ({"text": DAM, "posted_at": "soon"}, "soon"),
        ({"text": DAM, "model": "best"}, "no model best"),
    ],
)
def test_a_bad_request_is_refused_before_any_work(check, library, options, message):
    with pytest.raises((SetupError, InputError), match=message):
        check(**options)
    assert rows("posts", library) == []


def test_checking_adds_no_training_data_and_leaves_the_remembered_view_alone(check, library, tmp_path):
    check(text=DAM)
    before = open_workspace(library).manifest
    file = write_csv(tmp_path / "posts.csv", ["text", "label", "split"], [WHALE, "hunch", "50/50"])
    (post,) = check(file, {"data.past_only": True, "verdicts.unsure_to": 0.9}).posts
    assert post["reason"] == "no_evidence"
    after = open_workspace(library).manifest
    assert (after.settings, after.classes) == (before.settings, [])
    assert rows("posts", library, "label", "split")[-1] == {"label": None, "split": None}


def test_a_missing_image_is_named_in_its_row(check, tmp_path):
    file = write_csv(tmp_path / "posts.csv", ["text", "image"], [DAM, "gone.jpg"], [WHALE, DEMO / "images/whale.jpg"])
    check(file, out=tmp_path / "out.jsonl")
    problems = [json.loads(line)["problems"] for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert problems == ["image_missing: gone.jpg", None]


@pytest.mark.parametrize(
    "changes",
    [
        {"search.text_providers": "searxng", "search.searxng.base_url": "http://127.0.0.1:1"},
        {"search.results_per_route": 2, "run.in_process_posts": 0},
    ],
    ids=["live searches", "many posts"],
)
def test_one_check_never_sets_off_a_costly_rebuild(check, library, changes):
    check(text=DAM)
    with pytest.raises(SetupError, match="1 earlier post in"):
        check(text=WHALE, overrides=changes)
    assert rows("posts", library, "text") == [DAM]


def test_an_undated_repeat_does_not_take_an_earlier_posts_date(check):
    post = {"text": DAM, "images": DEMO / "images/flood.jpg"}
    (dated,), (undated,) = check(**post, posted_at="2025-03-14").posts, check(**post).posts
    assert ["earlier_image" in [fact["kind"] for fact in each["facts"]] for each in (dated, undated)] == [True, False]


def test_its_own_output_is_checked_again_in_place_and_shows_the_review(check, library, tmp_path):
    posts, first, second = (tmp_path / f"{name}.csv" for name in ("posts", "first", "second"))
    posts.write_text(f"text;verdict\n@news {DAM}; mine \n")
    check(posts, out=first)
    (stored,) = rows("posts", library, "post_id", "content_id")
    open_workspace(library).append("review", "reviews", [stored | {"verdict": "misleading", "note": "An old photo"}])
    check(first, out=second)
    (before,), (after,) = (
        csv.DictReader(f.read_text("utf-8-sig").splitlines(), delimiter=";") for f in (first, second)
    )
    assert (before["text"], before["verdict"]) == (f"'@news {DAM}", " mine ")
    assert after == before | {"review": "misleading: An old photo"}


def test_its_own_photo_column_is_not_taken_for_the_posts_image(check, tmp_path):
    media = json.dumps([{"type": "photo", "url": str(DEMO / "images/flood.jpg")}])
    theirs = {"id": 1, "conversation_id": 1, "author_id": 1, "text": DAM, "attachments.media": media}
    row = theirs | {"verdict": "unsure", "photo": "unconfirmed", "xpose_post_id": 1}
    (post,) = check(write_csv(tmp_path / "tweets.csv", row, row.values())).posts
    assert (post["problems"], post["facts"][0]["kind"]) == ([], "first_image")


def test_a_file_that_was_checked_before_a_column_was_added_still_refreshes(check, tmp_path):
    # The columns of release 0.1.0, less one, after a `reason` of the user's own.
    quotes = [f"{kind}_{n}" for n in (1, 2, 3) for kind in ("quote", "link", "published")]
    earlier = ["verdict", "probability", "calibrated", "xpose_reason", "review", "facts", *quotes, "problems", "model"]
    names = ["text", "reason", *earlier, "xpose_post_id", "desk"]
    check(write_csv(tmp_path / "old.csv", names, [DAM, "mine", *["stale"] * 18, "night"]), out=tmp_path / "new.csv")
    (row,) = csv.DictReader((tmp_path / "new.csv").read_text("utf-8-sig").splitlines())
    assert (row["reason"], row["desk"]) == ("mine", "night") and "stale" not in row.values()
    assert row.keys() >= {*names, "by_class"} and "xpose_verdict" not in row


@pytest.mark.parametrize(
    "names", [["verdict", "mine", "model", "xpose_post_id"], ["model", "verdict", "text"], ["model", "xpose_post_id"]]
)
def test_columns_that_are_not_as_check_wrote_them_are_the_users(names):
    assert added_by_check(names) == set()


def test_a_workbook_keeps_its_sheets_styles_and_formulas_and_can_be_checked_again(check, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("posts")
    for cells in (["March"], ["text", "share", "double"], [WHALE, 0.25, "=B3*2"], [], [f"={DAM}", 1]):
        sheet.append(cells)
    sheet["B3"].number_format, sheet["A3"].hyperlink, sheet["A5"].data_type = "0%", "https://a.example/", "s"
    book.save(tmp_path / "0.xlsx")
    for n in (1, 2):
        check(tmp_path / f"{n - 1}.xlsx", out=tmp_path / f"{n}.xlsx")
    first, second = (openpyxl.load_workbook(tmp_path / f"{n}.xlsx") for n in (1, 2))
    sheet = second["posts"]
    assert (second.sheetnames, list(sheet.values)) == (["Sheet", "posts"], list(first["posts"].values))
    assert [sheet[cell].value for cell in ("A1", "B3", "C3")] == ["March", 0.25, "=B3*2"]
    assert (sheet["B3"].number_format, sheet["A3"].hyperlink.target) == ("0%", "https://a.example/")
    assert (sheet["A5"].value, sheet["A5"].data_type) == (f"={DAM}", "s")
    assert [cell.value for cell in sheet["E"]] == [None, "Finding", "No finding", None, "No finding"]


@pytest.mark.parametrize("mended", ["late.jpg", "spelt-right.jpg"])
def test_mending_a_missing_image_mends_its_post(check, library, tmp_path, mended):
    (before,) = check(write_csv(tmp_path / "posts.csv", ["text", "image"], [DAM, "late.jpg"])).posts
    shutil.copy(DEMO / "images/flood.jpg", tmp_path / mended)
    (after,) = check(write_csv(tmp_path / "posts.csv", ["text", "image"], [DAM, mended])).posts
    assert (after["post_id"], after["problems"], after["reason"]) == (before["post_id"], [], "no_judge")
    assert rows("posts", library, "image_sources") == [[mended]]
    assert rows("failures", library) == []


def test_a_labelled_post_is_not_mended_by_a_check(check, library, tmp_path):
    file = write_csv(tmp_path / "posts.csv", ["id", "text", "image", "label"], [1, DAM, "late.jpg", "fake"])
    xpose_ray.import_data("posts", file, library)
    shutil.copy(DEMO / "images/flood.jpg", tmp_path / "late.jpg")
    check(file)
    assert rows("posts", library, "label", "image_sources") == [
        {"label": "fake", "image_sources": []},
        {"label": None, "image_sources": ["late.jpg"]},
    ]


def test_three_classes_each_show_their_probability():
    chances = [{"label": name, "probability": p} for name, p in (("true", 0.28), ("unverified", 0.42), ("false", 0.3))]
    assert by_class({"probabilities": chances}) == "unverified 42%, false 30%, true 28%"
    assert by_class({"probabilities": chances[:2]}) == by_class({}) == ""
