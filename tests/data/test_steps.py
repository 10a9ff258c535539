"""The steps on single blocks, with no Ray."""

import shutil

import numpy as np
import pyarrow as pa
import pytest

import xpose_ray
from tests.helpers import DEMO, article, build_inline, import_demo, picture, rows
from tests.manual.samples import write_warc
from xpose_ray import InputError
from xpose_ray.config import load_config
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.pipelines.steps.archives import archived_pages, warc_files
from xpose_ray.pipelines.steps.articles import Extract
from xpose_ray.pipelines.steps.stages import Embed, Excerpts
from xpose_ray.workspace import parts, slices
from xpose_ray.workspace.keys import content_id

STORY = "The Tarn dam held through the night, and the café by the harbour stayed open. " * 4


def run(step, **columns):
    step.load()
    return step(pa.table(columns))


def extract(**columns):
    return run(Extract(load_config(None, {"fetch.max_page_mib": 0.01}).fetch, "html", "url"), **columns)


def test_each_page_gives_one_row_with_its_article_or_its_reason():
    head = '<meta property="article:published_time" content="2025-03-14T10:00:00+02:00">'
    page = article("Dam holds", STORY, head=head)
    page = page.encode() if isinstance(page, str) else page
    out = extract(html=[page, None, b"<html></html>", b"x" * 20_000], mine=[1, 2, 3, 4])
    assert out["mine"].to_pylist() == [1, 2, 3, 4]
    assert out["error"].to_pylist() == [
        None,
        "extract: no_input",
        "extract: no_text",
        "extract: too_large: over 0.01 MiB",
    ]
    good = out.to_pylist()[0]
    assert (good["title"], good["published_at"].isoformat()) == ("Dam holds", "2025-03-14T08:00:00+00:00")
    assert STORY.strip() in good["text"] and out["text"].null_count == 3


def test_html_that_is_already_decoded_is_not_decoded_again_by_its_own_charset():
    page = f'<html><head><meta charset="windows-1252"><title>Café</title></head><body><p>{STORY}</p></body></html>'
    for column in (pa.array([page]), pa.array([page], pa.large_string()), pa.array([page.encode("cp1252")])):
        assert extract(html=column).select(["title", "error"]).to_pylist() == [{"title": "Café", "error": None}]


def test_an_earlier_error_is_kept_and_only_a_new_cause_is_added():
    out = extract(html=[None, b"<html></html>"], error=["fetch: http_404", "mine"])
    assert out["error"].to_pylist() == ["fetch: http_404", "mine; extract: no_text"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"body": ["<p>"]}, "needs the column 'html'. There are: body"),
        ({"html": [1]}, "needs HTML in the column 'html', which has int64"),
        ({"html": ["<p>"], "title": ["Mine"]}, "'title', which the dataset already has"),
        ({"html": ["<p>"], "error": [True]}, "needs text in the column 'error'"),
    ],
)
def test_a_table_that_does_not_fit_is_refused_with_the_cause(columns, message):
    with pytest.raises(InputError, match=message):
        extract(**columns)


def test_a_bad_image_costs_only_its_own_vector_and_the_width_is_always_known():
    step = Embed(load_config(), None, "photo", "embedding")
    out = run(step, photo=[picture(1), b"not an image", None, picture(2)])
    assert [error and error.split(": ")[1] for error in out["error"].to_pylist()] == [
        *(None, "image_unreadable", "no_input", None)
    ]
    alone = step(pa.table({"photo": [{"bytes": picture(2), "path": "2.jpg"}]}))
    assert np.dot(out["embedding"][3].as_py(), alone["embedding"][0].as_py()) > 0.9999
    assert step(pa.table({"photo": [None]}))["embedding"].type == out["embedding"].type == pa.list_(pa.float32(), 384)
    with pytest.raises(InputError, match="An image is its file's bytes"):
        step(pa.table({"photo": ["photo.jpg"]}))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    import_demo(workspace := tmp_path_factory.mktemp("built") / "workspace")
    build_inline(workspace)
    return workspace


def test_quotes_and_vectors_are_those_of_a_build(built):
    posts, pages = (
        {row[key]: row for row in rows(t, built)} for t, key in (("posts", "post_id"), ("pages", "page_id"))
    )
    found_by_image = {(row["post_id"], row["page_id"]) for row in rows("excerpts", built) if row["route"] == "image"}
    quotes = [q for q in rows("excerpts", built) if (q["post_id"], q["page_id"]) not in found_by_image]
    given = {
        "post": [posts[q["post_id"]]["text"] for q in quotes],
        "text": [pages[q["page_id"]]["text"] for q in quotes],
    }
    out = run(Excerpts(load_config(), "post", "text", "image"), **given)
    assert len(quotes) >= 3 and out["excerpt"].to_pylist() == [quote["text"] for quote in quotes]
    assert out["spans"].to_pylist() == [quote["spans"] for quote in quotes]

    stored = {row["content_id"]: row["vector"] for row in rows("embeddings", built)}
    vectors = run(Embed(load_config(), "excerpt", None, "embedding"), excerpt=out["excerpt"])
    assert all(np.dot(r["embedding"], stored[content_id(r["excerpt"])]) > 0.999 for r in vectors.to_pylist())


def test_a_row_with_no_quote_says_why():
    post = "The Tarn dam held through the night."
    out = run(
        Excerpts(load_config(), "post", "text", "image"),
        post=[post, "Bananas are dearer in Peru.", " ", post, post],
        text=[STORY] * 5,
        url=[None, None, None, "https://www.facebook.com/dam", None],
        image=[[picture()], [], None, None, [b"cut short"]],
    )
    reasons = [error and error.split(": ")[1] for error in out["error"].to_pylist()]
    assert reasons == [None, "nothing_relevant", "no_input", "social_platform", "image_unreadable"]


def test_slices_add_up_to_each_tables_current_rows_also_after_a_merge(built, tmp_path, monkeypatch):

    location = shutil.copytree(built, tmp_path / "changed")
    build_inline(location, {"excerpts.max_sentences": 1})
    xpose_ray.check(DEMO / "posts.csv", location, quiet=True)
    workspace = open_workspace(location)
    assert slices.slices_of(workspace, "verdicts") == [None], "its view rewrites the stored rows"
    monkeypatch.setattr(slices, "ROW_GROUPS_IN_A_SLICE", 1)
    monkeypatch.setattr(parts, "DEFAULT_ROW_GROUP_ROWS", 23)
    cut = {table: slices.slices_of(workspace, table) for table in workspace.tables}
    monkeypatch.setattr(parts, "MERGE_FROM_PARTS", 2)
    workspace.compact()
    assert len(cut["outcomes"]) > 2 and len(workspace.query("FROM stored_excerpts")) > len(rows("excerpts", location))
    for table, own in cut.items():
        blocks = [b for runs in own for b in slices.read_slice(runs, workspace, table, workspace.schema(table))]
        assert sorted(map(str, pa.concat_tables(blocks).to_pylist())) == sorted(
            map(str, xpose_ray.read(table, location).to_pylist())
        ), table


def test_a_damaged_warc_gives_its_pages_and_a_row_for_the_damage(tmp_path):

    write_warc(tmp_path / "one.warc.gz", "https://archive.example/dam", html := (DEMO / "pages/dam.html").read_bytes())
    whole = (tmp_path / "one.warc.gz").read_bytes()
    (tmp_path / "one.warc.gz").write_bytes(whole + whole[: len(whole) // 2])
    (file,) = warc_files([tmp_path])
    page, damage = pa.concat_tables(archived_pages(file)).to_pylist()
    assert (page["url"], page["html"], page["error"]) == ("https://archive.example/dam", html, None)
    assert damage["url"] is damage["html"] is None and "file_unreadable" in damage["error"]
    with pytest.raises(InputError, match="holds none"):
        warc_files([DEMO])
