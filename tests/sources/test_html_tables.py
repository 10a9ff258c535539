"""A table whose rows are HTML pages."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import xpose_ray
from tests.helpers import article, picture, rows, write_csv
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.sources import page_extraction

URL = "https://news.example/dam"
STORY = "The Tarn dam held through the night, and the café by the harbour stayed open. " * 4
PAGE = article("Dam holds", STORY, head='<meta property="article:published_time" content="2025-03-14">')


@pytest.mark.parametrize("column", ["html", "Raw HTML", "content"])
def test_markup_gives_the_article_and_a_second_import_adds_nothing(workspace, tmp_path, column):
    file = write_csv(tmp_path / "crawl.csv", ("url", column), (URL, PAGE.decode()), (f"{URL}2", "<html></html>"))
    xpose_ray.import_data("pages", file, workspace)
    (page,) = rows("pages", workspace)
    assert (page["url"], page["title"], page["published_at"].day) == (URL, "Dam holds", 14)
    assert STORY.strip() in page["text"] and "<" not in page["text"]
    assert set(xpose_ray.import_data("pages", file, workspace).counts["pages"]) == {"unchanged"}


def test_a_row_keeps_its_encoding_date_image_and_post_also_when_extracted_again(workspace, tmp_path, monkeypatch):
    (tmp_path / "dam.jpg").write_bytes(picture())
    html = PAGE.decode().replace("<head>", '<head><meta charset="windows-1252">').encode("cp1252")
    row = {"url": URL, "html": html, "date": "2025-01-20", "image": "dam.jpg", "post_id": "flood"}
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "crawl.parquet")
    xpose_ray.import_data("pages", tmp_path / "crawl.parquet", workspace)
    (first,), (hit,) = rows("pages", workspace), rows("recorded_hits", workspace)
    assert (hit["post_id"], hit["page_id"]) == ("flood", first["page_id"])

    monkeypatch.setattr(page_extraction, "_EARLIER_RECIPES", [page_extraction._RECIPE])
    with (opened := open_workspace(workspace)).writing() as run_id:
        page_extraction.extract_outdated_pages(opened, run_id, 30)
    (again,) = rows("pages", workspace)
    assert again["run_id"] != first["run_id"]
    for page in (first, again):
        assert "café" in page["text"] and page["published_at"].day == 20 and page["image_sources"] == ["dam.jpg"]


def test_an_articles_body_alone_keeps_its_text_and_its_rows_title(workspace, tmp_path):
    cells = [(URL, "Café <holds>", f"<p>{STORY}</p>"), (f"{URL}2", "Plain", STORY)]
    xpose_ray.import_data("pages", write_csv(tmp_path / "feed.csv", ("url", "title", "html"), *cells), workspace)
    pages = {page["title"]: page["text"] for page in rows("pages", workspace)}
    assert pages == dict.fromkeys(["Café <holds>", "Plain"], STORY.strip())


def test_a_row_with_no_text_is_read_from_its_html(workspace, tmp_path):
    cells = [(URL, "", PAGE.decode()), (f"{URL}2", "My own text.", PAGE.decode())]
    xpose_ray.import_data("pages", write_csv(tmp_path / "mixed.csv", ("url", "text", "html"), *cells), workspace)
    texts = {page["url"]: page["text"] for page in rows("pages", workspace)}
    assert STORY.strip() in texts[URL] and texts[f"{URL}2"] == "My own text."
