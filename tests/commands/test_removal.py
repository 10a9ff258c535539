"""`remove` and `clean`: what goes, what stays, and what a kill leaves."""

import gzip
import json
import shutil
from itertools import count

import pyarrow.parquet as pq
import pytest

import xpose_ray
from tests.commands.check.shared import QUICK
from tests.helpers import (
    DEMO,
    FINDINGS,
    SCHEMAS,
    article,
    build_inline,
    picture,
    rows,
    train_inline,
    write_csv,
    xpose,
)
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.reviewing.reviews import Reviews
from xpose_ray.workspace import parts
from xpose_ray.workspace.store import Store

SECRET = "Quorvane Ellisandry saw the Tarn dam burst."
OTHERS = {"whale": "A humpback whale swam up the river.", "ferry": "The ferry to Skarn has sunk."}
PAGE, RATING = "https://courier.example/news/ferry", "https://facts.example/ferry"
STORY = "Zephrandine Holloway saw that the ferry to Skarn has sunk."


def everything_in(folder):
    """The bytes of every file, with Parquet and gzip decoded."""
    found = []
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        found.append(file.read_bytes())
        if file.suffix == ".parquet":
            found.append(repr(pq.read_table(file).to_pylist()).encode())
        elif file.suffix == ".gz":
            found.append(gzip.decompress(found[-1]))
    return b"\n".join(found)


def stored(workspace):
    opened = open_workspace(workspace)
    tables = (opened.query(f"SELECT '{name}' AS in_table, * FROM stored_{name}").to_pylist() for name in SCHEMAS)
    return sorted(json.dumps(row, default=str) for table in tables for row in table)


def check(workspace, posts, overrides=QUICK):
    return xpose_ray.check(posts, workspace, overrides=overrides, quiet=True)


def fill(workspace, folder, overrides):
    """The post that is to go is edited once, and shares its commits with the others."""
    (folder / "secret.jpg").write_bytes(picture(1))
    (folder / "ferry.jpg").write_bytes(picture(2))
    (folder / "ferry.html").write_bytes(article("Ferry", STORY, head=f'<link rel="canonical" href="{PAGE}">'))
    xpose_ray.import_data("pages", [DEMO / "pages", folder / "ferry.html"], workspace)
    ratings = [RATING, OTHERS["ferry"], "Balderdash"], ["https://facts.example/tram", "Trams are free.", "False"]
    xpose_ray.import_data("fact-checks", write_csv(folder / "r.csv", ["url", "claim", "rating"], *ratings), workspace)
    for text in (SECRET.replace("saw", "heard"), SECRET):
        posts = [["secret", text, "secret.jpg"], *([name, own, ""] for name, own in OTHERS.items())]
        xpose_ray.import_data("posts", write_csv(folder / "posts.csv", ["id", "text", "image"], *posts), workspace)
        check(workspace, folder / "posts.csv", overrides)
    reviews = Reviews(open_workspace(workspace))
    for post in rows("posts", workspace):
        reviews.save(post, {"note": f"Asked {post['text']}"}, {"model": None, "verdict": None})
    return workspace


@pytest.fixture(scope="module")
def filled_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filled")
    return fill(folder / "workspace", folder, QUICK)


@pytest.fixture
def filled(filled_once, workspace):
    return shutil.copytree(filled_once, workspace)


def assert_post_erased(workspace, before):
    assert not any(trace in everything_in(workspace) for trace in (b"Quorvane", b"secret", picture(1)))
    after = stored(workspace)
    assert set(after) <= set(before) and len(set(after)) == len(after)
    for row in map(json.loads, set(before) - set(after)):
        assert row.get("post_id", "secret") == "secret" and row["in_table"] not in ("pages", "fact_checks", "spending")
    assert xpose_ray.status(workspace)["unfinished_posts"] == 0


def test_a_removed_post_leaves_no_trace_and_changes_no_other_row(filled):
    with (opened := open_workspace(filled)).writing() as run_id:
        opened.append(run_id, "spending", [{"provider": "serper", "calls": 1, "micro_usd": 1000}])
    (filled / "posts" / ".killed.draft").write_text(SECRET)
    before, evidence = stored(filled), xpose_ray.read_evidence(filled)
    report = xpose_ray.remove("posts", "secret", filled)
    assert (report.items, report.rows["posts"], report.rows["reviews"], report.files) == ({"secret": SECRET}, 2, 1, 1)
    assert_post_erased(filled, before)
    assert xpose_ray.read_evidence(filled) == [post for post in evidence if post["post_id"] != "secret"]
    assert xpose_ray.status(filled)["spent_usd"] == 0.001


@pytest.mark.slow
def test_with_every_model_a_post_takes_its_vectors_and_a_page_its_findings(workspace, tmp_path):
    # No plan names these vectors, since `check` left them for later.
    xpose_ray.export("embeddings", tmp_path / "vectors.parquet", fill(workspace, tmp_path, FINDINGS))
    before = stored(workspace)
    assert xpose_ray.remove("posts", "secret", workspace).rows.keys() >= {"embeddings", "stances", "findings"}
    assert_post_erased(workspace, before)

    def ferry():
        return {row["post_id"]: row["finding"] for row in rows("findings", workspace)}.get("ferry")

    assert ferry() == "supported"
    assert xpose_ray.remove("pages", PAGE, workspace).rows["embeddings"] == 1
    assert b"Zephrandine" not in everything_in(workspace) and ferry() is None
    assert "  ferry is now not_enough." in check(workspace, [{"text": "Pigs fly."}], FINDINGS).notes


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "name"), [("posts", "secret"), ("pages", PAGE)])
def test_a_kill_at_any_step_and_a_rerun_leave_the_same(filled_once, tmp_path, monkeypatch, kind, name):
    def answers(workspace):
        tables = [table for table in SCHEMAS if table not in ("plans", "outdated_posts")]
        return [rows(table, workspace) for table in tables], rows("outdated_posts", workspace, "post_id")

    xpose_ray.remove(kind, name, whole := shutil.copytree(filled_once, tmp_path / "whole"))
    expected = answers(whole)
    for step in count():
        workspace, changes = shutil.copytree(filled_once, tmp_path / str(step)), count()

        def dying(store, step=step, changes=changes):
            if "leases" not in store.root and next(changes) >= step:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(Store, "_may_change", dying)
            try:
                xpose_ray.remove(kind, name, workspace)
                break
            except KeyboardInterrupt:
                pass
        xpose_ray.remove(kind, name, workspace)
        assert answers(workspace) == expected, step
        assert (b"Quorvane" if kind == "posts" else b"Zephrandine") not in everything_in(workspace), step
    assert step > 20


def test_any_writer_finishes_a_removal_that_was_killed(filled, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(parts, "drop_rows", lambda *_: 1 / 0)
        xpose_ray.remove("posts", "secret", filled)
    check(filled, [{"text": "Pigs fly."}])
    assert b"Quorvane" not in everything_in(filled)


def test_a_removed_page_is_gone_and_can_be_imported_again(filled, filled_once):
    def quotes():
        return [
            quote["text"] for quote in check(filled, [{"id": "ferry", "text": OTHERS["ferry"]}]).posts[0]["excerpts"]
        ]

    assert xpose_ray.remove("pages", f"{PAGE}/", filled).outdated_posts == 2
    assert not any(trace in everything_in(filled) for trace in (b"Zephrandine", b"zephr", PAGE.encode(), picture(2)))
    assert xpose_ray.status(filled)["unfinished_posts"] == 0
    assert STORY not in quotes() and rows("outdated_posts", filled) == []
    xpose_ray.import_data("pages", filled_once.parent / "ferry.html", filled)
    assert STORY in quotes()


def test_removing_a_newer_version_by_its_id_brings_back_the_older(workspace, tmp_path):
    for text in (STORY, "The ferry is afloat."):
        xpose_ray.import_data("pages", write_csv(tmp_path / "pages.csv", ["url", "text"], [PAGE, text]), workspace)
    (post,) = check(workspace, [{"text": OTHERS["ferry"]}]).posts
    xpose_ray.remove("pages", post["excerpts"][0]["page_id"], workspace)
    assert [quote["text"] for quote in check(workspace, [{"text": post["text"]}]).posts[0]["excerpts"]] == [STORY]


def test_a_removed_fact_check_is_gone_with_its_matches(filled):
    report = xpose_ray.remove("fact-checks", RATING, filled)
    assert (report.items, report.outdated_posts) == ({RATING: OTHERS["ferry"]}, 1)
    assert b"Balderdash" not in everything_in(filled) and RATING.encode() not in everything_in(filled)
    assert rows("fact_checks", filled, "rating") == ["False"]


def test_an_image_that_another_post_has_stays(filled, filled_once):
    check(filled, [{"text": "The same photo.", "image": str(filled_once.parent / "secret.jpg")}])
    assert xpose_ray.remove("posts", "secret", filled).files == 0
    assert picture(1) in everything_in(filled)


def test_each_page_that_a_name_stands_for_is_listed(workspace, tmp_path):
    pages = write_csv(
        tmp_path / "pages.csv", ["url", "text"], ["https://a.example/", "One"], ["https://a.example/", "Two"]
    )
    xpose_ray.import_data("pages", pages, workspace)
    listed = xpose_ray.remove("pages", "https://a.example", workspace, dry_run=True).items
    assert sorted(listed) == sorted(rows("pages", workspace, "page_id"))


def test_a_server_that_has_not_heard_of_a_removal_saves_no_review(filled):
    reviews, post = Reviews(open_workspace(filled)), rows("posts", filled)[-1]
    xpose_ray.remove("posts", post["post_id"], filled)
    with pytest.raises(xpose_ray.SetupError, match="has been removed"):
        reviews.save(post, {"note": "Late"}, {"model": None, "verdict": None})


def test_one_unknown_name_refuses_them_all(filled):
    before = stored(filled)
    with pytest.raises(xpose_ray.InputError, match=r"'nobody'\. Nothing was removed"):
        xpose_ray.remove("posts", ["secret", "nobody"], filled)
    assert stored(filled) == before


def test_a_journal_cannot_name_anything_outside_the_workspace(filled, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (filled / "erasing.json").write_text(json.dumps({"folders": ["index/../../outside"]}))
    with pytest.raises(xpose_ray.SetupError, match="damaged"):
        xpose_ray.clean(filled)
    assert outside.exists()


@pytest.mark.slow
def test_the_command_lists_what_will_go_and_asks(filled):
    before = stored(filled)
    for answer in ("n\n", ""):
        refused = xpose("remove", "posts", "secret", "-w", filled, input=answer)
        assert refused.returncode == 1 and SECRET in refused.stdout and stored(filled) == before
    assert xpose("remove", "posts", "secret", "-w", filled, input="y\n").returncode == 0
    assert_post_erased(filled, before)


@pytest.mark.slow
def test_a_model_that_learnt_from_a_post_is_named_and_keeps_its_vectors(workspace, tmp_path):
    posts = (
        [n, f"Tram {n} is {'late' if n % 2 else 'full'}.", ["true", "false"][n % 2], split]
        for n, split in enumerate(["train"] * 8 + ["validation"] * 4 + ["test"] * 2)
    )
    xpose_ray.import_data(
        "posts", write_csv(tmp_path / "posts.csv", ["id", "text", "label", "split"], *posts), workspace
    )
    xpose_ray.import_data("pages", DEMO / "pages", workspace)
    build_inline(workspace, QUICK | {"embeddings.enabled": True})
    train_inline(workspace, "trams")
    assert xpose_ray.remove("posts", "0", workspace, dry_run=True).derived == ["models/trams", "trials"]
    assert xpose_ray.remove("posts", "13", workspace, dry_run=True).derived == ["trials"]
    build_inline(workspace, QUICK)
    assert "embeddings" not in xpose_ray.clean(workspace, dry_run=True).rows
    shutil.rmtree(workspace / "models")
    assert xpose_ray.clean(workspace).rows["embeddings"] >= 14


def test_clean_frees_what_old_settings_left_and_changes_nothing_current(filled):
    open_workspace(filled).put_blob(b"left by an import that was killed")
    build_inline(filled, QUICK | {"excerpts.max_sentences": 1})
    current = {name: sorted(map(str, rows(name, filled))) for name in SCHEMAS}
    report = xpose_ray.clean(filled)
    assert report.rows["excerpts"] and report.files == 1
    assert {name: sorted(map(str, rows(name, filled))) for name in SCHEMAS} == current
    assert len(open_workspace(filled).query("FROM stored_excerpts")) == len(current["excerpts"])
    assert xpose_ray.clean(filled).is_empty
    assert {status for ends in build_inline(filled).stages.values() for status, _ in ends} == {"reused"}
