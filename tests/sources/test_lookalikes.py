"""Cells and lines that look like something else."""

from datetime import UTC, datetime

import openpyxl

import xpose_ray
from tests.helpers import rows, write_csv
from xpose_ray.sources.credibility_lists import read_low_credibility
from xpose_ray.sources.files import File


def test_thousands_in_an_id_and_a_year_before_dots_are_read_as_written(tmp_path, workspace):
    written = [["1,000", "A", "2024. 5. 3. 14:00"], ["1.0", "B", ""], ["25.000", "C", ""]]
    xpose_ray.import_data("posts", write_csv(tmp_path / "p.csv", ["id", "text", "Date posted"], *written), workspace)
    read = {row["post_id"]: row["posted_at"] for row in rows("posts", workspace)}
    assert read == {"1,000": datetime(2024, 5, 3, 14, tzinfo=UTC), "1": None, "25.000": None}


def test_the_second_row_of_a_header_is_not_a_post(tmp_path, workspace):
    book = openpyxl.Workbook()
    for line in (["text", "date", "counts"], [None, None, "likes"], ["A", "2024-05-03", 7]):
        book.active.append(line)
    for cells in ("A1:A2", "B1:B2"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "p.xlsx")
    xpose_ray.import_data("posts", tmp_path / "p.xlsx", workspace)
    assert rows("posts", workspace, "text") == ["A"]


def test_a_comment_is_not_a_credibility_lists_header(tmp_path):
    (tmp_path / "list.txt").write_text("a.example\n# Domains\nb.example # satire\n0.0.0.0 c.example\n")
    assert read_low_credibility(File.existing(tmp_path / "list.txt")) == ["a.example", "b.example", "c.example"]
