"""A small file that stands for a large table is refused before it is unpacked."""

import gzip
import json
import tracemalloc

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import xpose_ray
from tests.helpers import rows, write_csv
from xpose_ray import InputError
from xpose_ray.commands.check import workbook
from xpose_ray.commands.check.inputs import Asked
from xpose_ray.config.imports import ImportSettings
from xpose_ray.sources import importer, limits
from xpose_ray.sources.files import File
from xpose_ray.sources.posts import COLUMNS
from xpose_ray.sources.tabular import sheets
from xpose_ray.sources.tabular.tables import read_table


def read(file):
    return read_table(File.existing(file), COLUMNS, ImportSettings())


def write(file, posts):
    lines = [list(posts[0]), *(list(post.values()) for post in posts)]
    if file.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for line in lines:
            book.active.append(line)
        book.save(file)
    elif file.suffix == ".csv":
        write_csv(file, *lines)
    else:
        file.write_text(json.dumps(posts) if file.suffix == ".json" else "\n".join(map(json.dumps, posts)))
    return file


def repeated(times, chars):
    return pa.DictionaryArray.from_arrays(np.zeros(times, np.int32), ["a" * chars])


@pytest.mark.parametrize("suffix", [".csv", ".json", ".jsonl", ".xlsx"])
@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_TABLE_ROWS", 25, "over 25 rows"),
        ("MAX_TABLE_CELLS", 80, "over 80 cells"),
        ("MAX_TABLE_IMAGES", 50, "over 50 images"),
    ],
)
def test_a_table_is_read_below_a_limit_and_refused_past_it(tmp_path, monkeypatch, suffix, limit, value, message):
    monkeypatch.setattr(limits, limit, value)
    posts = [{"text": f"Post {n}", "image": "a.jpg|b.jpg", "note": ""} for n in range(30)]
    assert len(read(write(tmp_path / f"p{suffix}", posts[:19])).records) == 19
    with pytest.raises(InputError, match=message):
        read(write(tmp_path / f"p{suffix}", posts))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.csv", "text," + "," * 20_000 + "\na", "16,384 columns"),
        ("p.csv", "text\n" + "\n" * 2000 + "a", "counting blank ones"),
        ("p.csv", "text,a,b,c,d,e,f,g,h,i\n" + "a\n" * 200, "1,000 cells"),
        ("p.csv", "text," + "n" * 2**16 + "\n" + "a,b\n" * 100, "4 MiB when unpacked"),
        ("p.csv", 'text\n"' + ("a" * 2**16 + "\n") * 20, "a row of over 1 MiB"),
        ("p.csv", "text\n" + ("😀" + "a" * 2**16 + "\n") * 20, "4 MiB when unpacked"),
        ("p.json", json.dumps([{"text": "a", "x": [[]] * 1000}]), "1,000 cells"),
        ("p.json", json.dumps({name: {name: "a"} for name in ["n", *map(str, range(50)), "text"]}), "1,000 cells"),
    ],
    ids=["columns", "blank rows", "short rows", "long name", "open quote", "emoji", "lists", "sparse columns"],
)
def test_what_takes_few_bytes_is_counted_too(tmp_path, monkeypatch, name, content, message):
    for limit, value in {"TABLE_LINES": 1000, "TABLE_CELLS": 1000, "TABLE_MIB": 4, "ROW_MIB": 1}.items():
        monkeypatch.setattr(limits, f"MAX_{limit}", value)
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def test_check_counts_the_cells_that_its_results_would_fill_in(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TABLE_CELLS", 1000)
    file = write(tmp_path / "p.jsonl", [{"text": "A", f"own {n}": 1} for n in range(50)])
    with pytest.raises(InputError, match="1,000 cells"):
        Asked.in_file(file, ImportSettings())


def test_a_gzipped_table_is_counted_without_being_kept(tmp_path):
    (tmp_path / "p.csv.gz").write_bytes(gzip.compress(b"a" * 2**20) * (limits.MAX_TABLE_MIB + 1))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"p\.csv\.gz is over 512 MiB when unpacked"):
            read(tmp_path / "p.csv.gz")
        assert tracemalloc.get_traced_memory()[1] < 100 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize(
    "column",
    [repeated(50_000, 80_000), pa.nulls(2_000_000, pa.string()), pa.ListArray.from_arrays([0, 11**7], pa.nulls(11**7))],
    ids=["dictionary", "nulls", "one long list"],
)
def test_parquet_is_refused_for_what_it_unpacks_to(tmp_path, column):
    pq.write_table(pa.table({"text": column}), tmp_path / "p.parquet", store_schema=False)
    with pytest.raises(InputError, match="the limit for a table"):
        read(tmp_path / "p.parquet")


@pytest.mark.slow
def test_one_parquet_row_cannot_take_more_than_the_cap(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKING_MIB", 200)
    table = pa.table({"text": ["a"], "more": pa.ListArray.from_arrays([0, 10_000], repeated(10_000, 80_000))})
    pq.write_table(table, tmp_path / "p.parquet")
    with pytest.raises(InputError, match="takes over 200 MiB"):
        read(tmp_path / "p.parquet")


@pytest.mark.slow
def test_a_workbook_reads_the_same_in_the_capped_process(tmp_path, monkeypatch):
    file = write(tmp_path / "p.xlsx", [{"text": "A flood", "likes": 3}])
    here = read(file).records
    monkeypatch.setattr(sheets, "_SMALL_FILE_BYTES", 0)
    assert read(file).records == here


@pytest.mark.slow
def test_a_copy_of_a_workbook_cannot_take_more_than_the_cap(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNPACKING_MIB", 30)
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "text", "A flood"
    book.active.merged_cells.add("C5:Z100000")
    book.save(tmp_path / "p.xlsx")
    table = read(tmp_path / "p.xlsx")
    with pytest.raises(InputError, match=r"--out that ends in \.csv"):
        workbook.write_into_copy(tmp_path / "out.xlsx", table, table.layout.header, [{"verdict": "unsure"}])
    assert [file.name for file in tmp_path.iterdir()] == ["p.xlsx"]


def test_long_posts_are_stored_a_few_at_a_time(tmp_path, workspace, monkeypatch):
    monkeypatch.setattr(importer, "BATCH_CHARS", 1000)
    posts = [{"text": f"Post {n}", "note": "a" * 1000} for n in range(3)]
    xpose_ray.import_data("posts", write(tmp_path / "p.csv", posts), workspace)
    assert len(set(rows("posts", workspace, "commit_id"))) == 3
