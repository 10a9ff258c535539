from datetime import UTC, datetime

import pytest

import xpose_ray
from xpose_ray.common.dates import parse_time, read_time
from xpose_ray.evidence.stages import open_workspace

WRITTEN = [
    "0001-01-01T00:00:00+02:00",
    "1969-12-31T19:00:00-05:00",
    "1900-01-01",
    "1753-01-01",
    "9999-12-31",
    "Jan 1, 1970",
]


@pytest.mark.parametrize("value", [*WRITTEN, 0, -1, "0000-00-00 00:00:00", "01/01/0001", "30.12.1899", "1/0/1900"])
def test_a_placeholder_is_no_date(value):
    assert parse_time(str(value)) is None
    assert read_time(value) is None


@pytest.mark.parametrize("day", ["1969-07-21", "1912-04-15", "2000-01-01"])
def test_a_real_date_stays_however_old(day):
    assert parse_time(day) == read_time(day) == datetime.fromisoformat(day).replace(tzinfo=UTC)


@pytest.mark.parametrize(("kind", "column"), [("posts", "posted_at"), ("pages", "published_at")])
def test_an_import_says_that_it_left_one_out(tmp_path, kind, column):
    (tmp_path / "rows.csv").write_text(
        "url,text,date\nhttps://a.example/1,Frost at Velm,1970-01-01\nhttps://a.example/2,Hail at Velm,2022-04-05\n"
    )
    report = xpose_ray.import_data(kind, tmp_path / "rows.csv", tmp_path / "work")
    assert f"{column} is left empty in 1 row" in report.notes[0]
    assert open_workspace(tmp_path / "work").current(kind)[column].to_pylist() == [
        None,
        datetime(2022, 4, 5, tzinfo=UTC),
    ]
