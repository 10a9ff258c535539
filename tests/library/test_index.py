"""The kept index, through the commands that use it."""

import json
import shutil

import pyarrow as pa
import pytest
from PIL import Image

import xpose_ray
from tests.commands.check.shared import QUICK
from tests.helpers import DEMO, article, build_inline, import_demo, rows
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.library import index, photo_search, word_index
from xpose_ray.library.collections import Document
from xpose_ray.workspace.store import Store

pytestmark = pytest.mark.slow

FERRY, TRAM = "The ferry to Gullhaven runs as usual.", "The tram in Vellmark is closed."
VECTORS = {"library.vectors": True}


@pytest.fixture
def add(workspace, tmp_path):
    def add(*texts):
        pages = ({"url": f"https://a.example/{abs(hash(text))}", "text": text} for text in texts)
        (tmp_path / "pages.jsonl").write_text("\n".join(map(json.dumps, pages)))
        xpose_ray.import_data("pages", tmp_path / "pages.jsonl", workspace)

    return add


@pytest.fixture
def quotes(workspace):
    def quotes(text, **overrides):
        (post,) = xpose_ray.check(None, workspace, text=text, overrides=QUICK | overrides, quiet=True).posts
        return [quote["text"] for quote in post["excerpts"]]

    return quotes


@pytest.fixture
def indexed(monkeypatch):
    texts, stems = [], word_index.word_stems
    monkeypatch.setattr(word_index, "word_stems", lambda text: texts.append(text.strip()) or stems(text))
    return texts


def test_a_new_page_is_indexed_alone_and_check_brings_the_post_that_it_bears_on_up_to_date(
    add, quotes, workspace, indexed
):
    add(FERRY)
    assert quotes("Vellmark tram") == []
    add(TRAM)
    assert quotes("Trams closed", **{"run.in_process_posts": 1}) == [TRAM]
    assert (indexed.count(FERRY), indexed.count(TRAM)) == (1, 1)
    assert xpose_ray.status(workspace)["unfinished_posts"] == 0
    assert rows("excerpts", workspace, "text") == [TRAM, TRAM]


def test_more_posts_out_of_date_than_check_takes_wait_for_a_build(add, quotes, workspace, without_ray):
    add(FERRY)
    assert quotes("Vellmark tram") == quotes("Vellmark tram closed") == []
    add(TRAM)
    report = xpose_ray.check(None, workspace, text="Pigs fly", overrides=QUICK | {"run.in_process_posts": 1})
    assert "Run `xpose build`" in report.notes[-1] and rows("excerpts", workspace) == []
    xpose_ray.build(workspace)
    assert (rows("excerpts", workspace, "text"), rows("outdated_posts", workspace)) == ([TRAM, TRAM], [])


def test_a_new_page_has_no_photo_compared_again(add, workspace, tmp_path, monkeypatch):
    compared, match = [], photo_search.match_photos
    monkeypatch.setattr(photo_search, "match_photos", lambda *photos: compared.append(photos) or match(*photos))

    def pages_found_by_photo():
        compared.clear()
        build_inline(workspace, QUICK)
        return sorted(hit["page_id"] for hit in rows("hits", workspace) if hit["route"] == "image")

    import_demo(workspace)
    before = pages_found_by_photo()
    assert len(compared) >= len(before) > 0
    add(FERRY)
    assert (pages_found_by_photo(), len(compared)) == (before, 0)

    Image.open(DEMO / "images/tram.jpg").save(tmp_path / "tram.jpg", quality=60)
    (tmp_path / "tram.html").write_bytes(article("Trams", f'{TRAM} <img src="tram.jpg">'))
    xpose_ray.import_data("pages", tmp_path / "tram.html", workspace)
    assert (len(pages_found_by_photo()), len(compared)) == (len(before) + 1, 1)


@pytest.mark.parametrize("lost", ["*", "*.idx", "*.ids", "meta.json"])
def test_a_lost_index_costs_only_time(add, quotes, workspace, lost):
    add(FERRY, TRAM)
    quotes("ferry")
    assert [file.unlink() for file in workspace.glob(f"index/*/{lost}")]
    assert quotes("Gullhaven ferry") == [FERRY]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: bytes(len(data) // 2) + data[len(data) // 2 :]])
def test_any_damaged_file_of_the_index_is_made_again(add, quotes, workspace, damage):
    add(FERRY, TRAM)
    quotes("ferry", **VECTORS)
    suffixes = {file.suffix for file in workspace.glob("index/pages-*/*")}
    assert suffixes >= {".idx", ".term", ".store", ".ids", ".json", ".parquet"}
    for number, suffix in enumerate(sorted(suffixes)):
        file = next(workspace.glob(f"index/pages-*/*{suffix}"))
        file.write_bytes(damage(file.read_bytes()))
        assert quotes(f"El transbordador funciona con normalidad{'!' * number}", **VECTORS) == [FERRY], suffix
        assert quotes(f"Vellmark{'!' * number}", **VECTORS) == [TRAM], suffix


def kill_at_the_last_step(patch):
    write = Store.write

    def killed(store, name, *arguments, **options):
        if name.endswith("meta.json"):
            raise KeyboardInterrupt
        write(store, name, *arguments, **options)

    patch.setattr(Store, "write", killed)


def test_a_kill_during_an_update_leaves_the_old_index(add, quotes, monkeypatch, indexed):
    add(FERRY)
    quotes("ferry")
    add(TRAM)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        kill_at_the_last_step(patch)
        quotes("tram")
    assert quotes("tram") == [TRAM]
    assert indexed.count(FERRY) == 1


def test_a_library_made_by_the_release_is_indexed_on_first_use(workspace, quotes):
    shutil.copytree("tests/release/format-1/workspace", workspace)
    assert any("has not burst" in quote for quote in quotes("The Tarn dam burst."))


def test_words_find_a_page_before_the_vectors_are_done_and_meaning_after(add, quotes, workspace, monkeypatch):
    monkeypatch.setattr(index, "MOST_TEXTS_IN_A_HURRY", 1)
    add(FERRY, TRAM)
    assert quotes("ferry", **{"library.vectors": True}) == [FERRY]
    assert quotes("El tranvía está cerrado") == []
    build_inline(workspace)
    assert quotes("El tranvía está cerrado") == [TRAM]


def test_a_kill_while_an_item_is_removed_does_not_stop_the_next_update(workspace, monkeypatch):
    store = open_workspace(workspace, create=True).store

    def update(*ids):
        words = word_index.WordIndex(store, "test")
        list(words.update(pa.array(ids), lambda new: [Document(name, f"ferry {name}", {}) for name in new]))
        return sorted(words.search("ferry", 5))

    update("a", "b", "c")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        kill_at_the_last_step(patch)
        update("a", "b")
    assert update("a", "c") == update("a", "c") == ["a", "c"]
