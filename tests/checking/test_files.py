import csv
import json
from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import xpose_ray
from tests.checking.shared import DAM, QUICK, WHALE
from tests.helpers import DEMO, rows, write_csv, xpose
from xpose_ray import InputError, SetupError
from xpose_ray.checking.columns import by_class
from xpose_ray.workspace import Workspace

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
    assert "whale" in whale["quote_1"]
    assert "tarn-dam" in dam["link_1"] + dam["link_2"]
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


def test_a_post_over_a_limit_keeps_its_row(check, tmp_path):
    report = check(write_csv(tmp_path / "posts.csv", ["text"], ["a" * 100_001], [WHALE]))
    assert [post["reason"] for post in report.posts] == ["not_built", "no_judge"]
    assert list(report.problems) == ["post_too_large"]


def test_one_post_from_the_command_line_starts_no_ray_and_states_an_earlier_image(library, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    post = ["--text", DAM, "--image", "images/flood.jpg", "--date", "2025-03-14"]
    done = xpose("check", *post, "-w", library, *(f"--set={k}={v}" for k, v in QUICK.items()), cwd=DEMO)
    assert done.returncode == 0, done.stderr
    assert "The image is on a page dated 2019-11-08, before the post" in done.stdout
    assert "1 checked: 1 unsure." in done.stdout


def test_an_image_on_a_later_page_is_no_fact(check):
    (post,) = check(text=DAM, images=DEMO / "images/flood.jpg", date="2019-11-08").posts
    assert "earlier_image" not in [fact["kind"] for fact in post["facts"]]


def test_with_no_source_of_evidence_it_lists_the_choices_and_makes_nothing(workspace, library_once, tmp_path):
    with pytest.raises(SetupError, match=r"(?s)import pages.*wikipedia.*serper.*vision"):
        xpose_ray.check(workspace=workspace, text=DAM)
    assert not workspace.exists()
    xpose_ray.import_data("posts", DEMO / "posts.csv", workspace)
    with pytest.raises(SetupError, match="nowhere to look"):
        xpose_ray.check(workspace=workspace, text=DAM)
    assert len(rows("posts", workspace)) == 8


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
        ({"text": DAM, "date": "soon"}, "soon"),
        ({"text": DAM, "model": "best"}, "no model best"),
    ],
)
def test_a_bad_request_is_refused_before_any_work(check, library, options, message):
    with pytest.raises((SetupError, InputError), match=message):
        check(**options)
    assert rows("posts", library) == []


def test_checking_adds_no_training_data_and_leaves_the_remembered_view_alone(check, library, tmp_path):
    check(text=DAM)
    before = Workspace(library).manifest
    file = write_csv(tmp_path / "posts.csv", ["text", "label", "split"], [WHALE, "hunch", "50/50"])
    (post,) = check(file, {"data.past_only": True, "verdicts.unsure_to": 0.9}).posts
    assert post["reason"] == "no_evidence"
    after = Workspace(library).manifest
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
    with pytest.raises(SetupError, match="1 earlier posts"):
        check(text=WHALE, overrides=changes)
    assert rows("posts", library, "text") == [DAM]


def test_an_undated_repeat_does_not_take_an_earlier_posts_date(check):
    post = {"text": DAM, "images": DEMO / "images/flood.jpg"}
    (dated,), (undated,) = check(**post, date="2025-03-14").posts, check(**post).posts
    assert ["earlier_image" in [fact["kind"] for fact in each["facts"]] for each in (dated, undated)] == [True, False]


def test_its_own_output_is_checked_again_in_place_and_shows_the_review(check, library, tmp_path):
    posts, first, second = (tmp_path / f"{name}.csv" for name in ("posts", "first", "second"))
    posts.write_text(f"text;verdict\n@news {DAM}; mine \n")
    check(posts, out=first)
    (stored,) = rows("posts", library, "post_id", "content_id")
    Workspace(library).append("review", "reviews", [stored | {"verdict": "misleading", "note": "An old photo"}])
    check(first, out=second)
    (before,), (after,) = (
        csv.DictReader(f.read_text("utf-8-sig").splitlines(), delimiter=";") for f in (first, second)
    )
    assert (before["text"], before["verdict"]) == (f"'@news {DAM}", " mine ")
    assert after == before | {"review": "misleading: An old photo"}


def test_a_workbooks_percentage_stays_a_number(check, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["text", "share"])
    book.active.append([DAM, 0.25])
    book.active["B2"].number_format = "0%"
    book.save(tmp_path / "posts.xlsx")
    check(tmp_path / "posts.xlsx", out=tmp_path / "out.xlsx")
    cell = openpyxl.load_workbook(tmp_path / "out.xlsx").active["B2"]
    assert (cell.value, cell.number_format) == (0.25, "0%")


def test_three_classes_each_show_their_probability():
    chances = [{"label": name, "probability": p} for name, p in (("true", 0.28), ("unverified", 0.42), ("false", 0.3))]
    assert by_class({"probabilities": chances}) == "unverified 42%, false 30%, true 28%"
    assert by_class({"probabilities": chances[:2]}) == by_class({}) == ""
