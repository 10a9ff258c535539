"""The XLSX that an editor reads, from `check --out` and from `export results`."""

import csv
import shutil
import textwrap
from datetime import datetime

import openpyxl
import pytest

import xpose_ray
from tests.commands.check.shared import DAM, WHALE
from tests.helpers import DEMO, rows, write_csv
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.reviewing.results import export_results
from xpose_ray.reviewing.sheet import HEADINGS, sheet_cells

pytestmark = pytest.mark.slow

POSTS = [
    ["text", "image", "date"],
    [DAM, DEMO / "images/flood.jpg", "2025-03-14"],
    [WHALE, "gone.jpg", "2025-03-14T09:00:00+05:30"],
    ["Undated", "", "soon"],
]


def sheet_of(file):
    """Its rows of cells by heading, and the headings that are shown."""
    sheet = openpyxl.load_workbook(file).active
    header, *lines = sheet.rows
    shown = [cell.value for cell in header if not sheet.column_dimensions[cell.column_letter].hidden]
    return [{heading.value: cell for heading, cell in zip(header, line, strict=True)} for line in lines], shown


def review(library, text, **standing):
    (post,) = [post for post in rows("posts", library, "post_id", "content_id", "text") if post.pop("text") == text]
    open_workspace(library).append("review", "reviews", [post | standing])


def test_it_has_wrapped_words_real_dates_the_photos_history_and_no_empty_column(check, tmp_path):
    check(write_csv(tmp_path / "posts.csv", *POSTS), out=tmp_path / "out.xlsx")
    (dam, whale, unread), shown = sheet_of(tmp_path / "out.xlsx")
    assert shown[:7] == ["text", "image", "date", "Finding", "Why", "Photo's history", "Problem"]
    assert all(any(row[name].value for row in (dam, whale, unread)) for name in shown)
    assert all(cell.alignment.wrap_text for cell in dam.values())
    assert dam["date"].value == datetime(2025, 3, 14) and dam["Source's date"].is_date  # noqa: DTZ001
    assert whale["date"].value == "2025-03-14T09:00:00+05:30"
    assert "The image is on a page dated 2019-11-08" in dam["Photo's history"].value
    assert whale["Problem"].value == "An image was not found: gone.jpg"
    assert "'soon'" in unread["Problem"].value


def test_the_reviewers_verdict_comes_first_and_no_column_moves_when_it_is_checked_again(check, library, tmp_path):
    check(write_csv(tmp_path / "posts.csv", *POSTS), out=tmp_path / "first.xlsx")
    book = openpyxl.load_workbook(tmp_path / "first.xlsx")
    desk = book.active.max_column + 1
    book.active.cell(1, desk, "Desk"), book.active.cell(2, desk, "night")
    book.save(tmp_path / "first.xlsx")
    review(library, DAM, verdict="misleading", note="An old photo", reviewer="Desk 2")
    check(tmp_path / "first.xlsx", out=tmp_path / "second.xlsx")
    (dam, *_), shown = sheet_of(tmp_path / "second.xlsx")
    assert list(dam) == [*POSTS[0], *HEADINGS, "Desk"] and shown[3:5] == ["Reviewer's verdict", "Finding"]
    names = ("Reviewer's verdict", "Reviewer's note", "Reviewer", "Desk")
    assert [dam[name].value for name in names] == ["misleading", "An old photo", "Desk 2", "night"]
    assert len(rows("posts", library)) == 2


def test_a_workbook_that_has_the_machines_columns_gets_an_editors_in_their_place(check, tmp_path):
    check(write_csv(tmp_path / "posts.csv", ["text", "Why"], [DAM, "mine"]), out=tmp_path / "machine.csv")
    book = openpyxl.Workbook()
    for line in csv.reader((tmp_path / "machine.csv").read_text("utf-8-sig").splitlines(keepends=True)):
        book.active.append(line)
    book.save(tmp_path / "old.xlsx")
    check(tmp_path / "old.xlsx", out=tmp_path / "new.xlsx")
    (dam,), _ = sheet_of(tmp_path / "new.xlsx")
    assert list(filter(None, dam)) == ["text", "Why", *(name.replace("Why", "xpose_Why") for name in HEADINGS)]
    assert dam["Why"].value == "mine"


def test_an_export_says_what_the_check_said_of_the_chosen_posts(check, library, tmp_path):
    dam, whale, _ = check(write_csv(tmp_path / "posts.csv", *POSTS), out=tmp_path / "checked.xlsx").posts
    assert (
        export_results(open_workspace(library), tmp_path / "two.xlsx", [whale["post_id"], "gone", dam["post_id"]]) == 2
    )
    (first, second), _ = sheet_of(tmp_path / "two.xlsx")
    assert (first["Post"].value, first["Posted (UTC)"].value) == (WHALE, datetime(2025, 3, 14, 3, 30))  # noqa: DTZ001
    (checked, *_), _ = sheet_of(tmp_path / "checked.xlsx")
    assert all(second[name].value == checked[name].value for name in HEADINGS[:8])
    assert first["Problem"].value == "An image was not found"
    assert xpose_ray.export("results", tmp_path / "all.csv", library) == 2


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_row_is_tall_enough_for_its_words_even_if_it_came_with_a_height(check, tmp_path, kind):
    write_csv(tmp_path / "posts.csv", *POSTS[:2])
    book = openpyxl.Workbook()
    for line in POSTS[:2]:
        book.active.append(list(map(str, line)))
    book.active.row_dimensions[2].height = 12.8
    book.save(tmp_path / "posts.xlsx")
    check(tmp_path / f"posts.{kind}", out=tmp_path / "out.xlsx")
    (dam,), _ = sheet_of(tmp_path / "out.xlsx")
    sheet = (cell := dam["Photo's history"]).parent
    lines = textwrap.wrap(cell.value, int(sheet.column_dimensions[cell.column_letter].width))
    assert len(lines) > 2 and sheet.row_dimensions[2].height >= 15 * len(lines)


@pytest.mark.parametrize("start", [1, 2])
def test_a_hidden_column_hides_no_other_in_a_workbook_whose_columns_share_a_format(check, tmp_path, start):
    book = openpyxl.Workbook()
    book.active.append(["text"]), book.active.append([DAM])
    columns = book.active.column_dimensions["AB"[start - 1]]
    columns.min, columns.max, columns.width = start, 1024, 33
    book.save(tmp_path / "posts.xlsx")
    check(tmp_path / "posts.xlsx", out=tmp_path / "out.xlsx")
    ranges = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.column_dimensions.values())
    assert [number for own in ranges for number in range(own.min, own.max + 1)] == list(range(start, 1025))
    assert [own.hidden for own in ranges if own.min in (2, 3, 4)] == [True, False, False]
    assert (ranges[-1].width, ranges[-1].hidden) == (33, False)


def test_a_sheet_that_is_checked_again_without_its_photos_keeps_its_reviews(check, library, tmp_path):
    shutil.copy(DEMO / "images/flood.jpg", tmp_path)
    posts = write_csv(tmp_path / "posts.csv", ["text", "image"], [DAM, "flood.jpg"], [WHALE, "flood.jpg"])
    (elsewhere := tmp_path / "elsewhere").mkdir()
    first = check(posts, out=elsewhere / "first.xlsx").posts
    review(library, DAM, verdict="misleading")
    book = openpyxl.load_workbook(elsewhere / "first.xlsx")
    book.active["A3"] = "An edited row is another post."
    book.save(elsewhere / "first.xlsx")
    dam, edited = check(elsewhere / "first.xlsx").posts
    assert (dam["post_id"], dam["reviewer_verdict"]) == (first[0]["post_id"], "misleading")
    assert edited["post_id"] != first[1]["post_id"] and len(rows("posts", library)) == 3


def test_a_probability_is_shown_only_if_a_detector_gave_one(check):
    (post,) = check(text=DAM).posts
    shown = [sheet_cells(post | {"probability": chance})["Detector's probability"] for chance in (None, 0.0)]
    assert shown == [None, 0.0]
