"""Labels and helpfulness from X's files."""

import csv
import json
import subprocess
import sys
import zipfile
from collections import Counter, defaultdict
from datetime import UTC, datetime
from pathlib import Path

import pytest

import xpose_ray
from tests.helpers import DEMO, picture, rows, table_files, write_csv
from xpose_ray import InputError, SetupError

POST = 1882784279559827641
BLANK = dict.fromkeys(
    (
        *("misleadingFactualError", "misleadingManipulatedMedia", "misleadingMissingImportantContext"),
        *("notMisleadingFactuallyCorrect", "notMisleadingOutdatedButNotWhenWritten", "notMisleadingClearlySatire"),
    ),
    0,
) | {"trustworthySources": 1, "summary": "See the report.", "isMediaNote": 0}
TRUE = BLANK | {"classification": "NOT_MISLEADING", "notMisleadingFactuallyCorrect": 1}
FALSE = BLANK | {"classification": "MISINFORMED_OR_POTENTIALLY_MISLEADING", "misleadingFactualError": 1}


def note(number, kind=FALSE, post=None, **changes):
    return {"noteId": POST + 10**6 + number, "tweetId": POST + (number if post is None else post), **kind, **changes}


def votes(number, *levels):
    return [{"noteId": note(number)["noteId"], "helpfulnessLevel": level} for level in levels]


def shard(file, records):
    text = "".join("\t".join(map(str, row)) + "\n" for row in [records[0], *(r.values() for r in records)])
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix == ".zip":
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"{file.stem}.tsv", text)
    else:
        file.write_text(text)
    return file


def posts(workspace, column):
    return {int(row["post_id"]) - POST: row[column] for row in rows("posts", workspace)}


@pytest.fixture
def run(tmp_path, workspace):
    def run(notes, ratings=(), **settings):
        files = [shard(tmp_path / "notes-00000.tsv", notes)]
        files += [shard(tmp_path / "ratings-00000.zip", ratings)] if ratings else []
        overrides = {f"imports.notes.{name}": value for name, value in settings.items()}
        return xpose_ray.import_data("community-notes", files, workspace, overrides=overrides)

    return run


def test_the_papers_class_rules(run, workspace):
    run(
        [
            note(0, TRUE),
            note(1),
            note(2, misleadingFactualError=0, misleadingMissingImportantContext=1),
            note(3, TRUE, notMisleadingClearlySatire=1),
            note(4, TRUE, notMisleadingOutdatedButNotWhenWritten=1),
            note(5, TRUE, trustworthySources=0),
            note(6, TRUE, notMisleadingFactuallyCorrect=0),
            note(7, misleadingManipulatedMedia=1),
            note(8, trustworthySources=0),
            note(9, misleadingFactualError=""),
            note(10, classification=""),
            note(11, tweetId=-1),
        ]
    )
    assert posts(workspace, "label") == {0: "factually_correct", 1: "miscaptioned", 2: "miscaptioned"}
    assert xpose_ray.status(workspace)["misleading"] == ["miscaptioned"]
    first = rows("posts", workspace)[0]
    assert first["post_id"] == first["source_id"] == str(POST)
    assert (first["text"], first["images"], first["split"], first["helpfulness"]) == (None, [], None, None)
    # As X-POSE records it for this post.
    assert first["posted_at"].replace(microsecond=0) == datetime(2025, 1, 24, 13, 35, 27, tzinfo=UTC)


def test_helpfulness_pools_agreeing_notes_and_outlives_an_import_without_ratings(run, workspace):
    notes = [note(0), note(1, post=0), note(2), note(3), note(4, post=0, trustworthySources=0)]
    cast = votes(0, "HELPFUL", "HELPFUL", "SOMEWHAT_HELPFUL") + votes(1, "HELPFUL", "NOT_HELPFUL")
    report = run(notes, cast + votes(2, "SOMEWHAT_HELPFUL", "SUPERB") + votes(4, "HELPFUL") + votes(99, "HELPFUL"))
    assert posts(workspace, "helpfulness") == {0: 75, 2: 0, 3: 0}
    assert list(report.problems) == ["unknown_helpfulness_level"]
    assert run(notes).counts["posts"] == {"unchanged": 3}


def test_old_ratings_in_a_new_file_count_by_their_flags(run, workspace):
    cells = [("", 1, 0), ("", 0, 1), ("", 1, 0), ("HELPFUL", 0, 0)]
    run([note(0)], [votes(0, level)[0] | {"helpful": yes, "notHelpful": no} for level, yes, no in cells])
    assert posts(workspace, "helpfulness") == {0: 75}


def test_a_post_whose_notes_come_to_disagree_is_withdrawn_unless_votes_may_decide(run, workspace):
    run([note(0), note(1)])
    notes = [note(0), note(1), note(2, TRUE, post=0), note(3), note(4, TRUE, post=3)]
    for _ in range(2):
        assert run(notes).problems["notes_disagree"] == [str(POST), str(POST + 3)]
        assert list(posts(workspace, "label")) == [1]
    report = run(notes, votes(0, "NOT_HELPFUL") + votes(2, "HELPFUL"), disagreements="most_helpful")
    assert posts(workspace, "label") == {0: "factually_correct", 1: "miscaptioned"}
    assert report.problems["notes_disagree"] == [str(POST + 3)]


def test_the_wording_filter_hides_no_disagreement(run, workspace):
    photo = {"summary": "This PHOTO is old."}
    link = {"summary": "See https://example.org/photo/1"}
    notes = [note(0, **photo), note(1, isMediaNote=1), note(2, **link), note(3, **photo), note(4, TRUE, post=3)]
    run(notes, about_images=True)
    assert list(posts(workspace, "label")) == [0, 1]


def test_a_folder_of_shards_with_moved_columns_stray_quotes_and_other_tables(tmp_path, workspace):
    folder = tmp_path / "download"
    shard(folder / "notes/notes-00000.zip", [note(0, summary='"An open quote'), note(1, summary="a\ttab"), note(2)])
    shard(folder / "notes/notes-00001.tsv", [{"added": "x", **dict(reversed(note(3, TRUE).items()))}])
    for name in ("ratings-00000.zip", "ratings-00000.tsv"):
        shard(folder / name, votes(0, "HELPFUL"))
    shard(folder / "ratings-00001.zip", votes(0, "NOT_HELPFUL"))
    (folder / "ratings-00002.tsv").write_text("noteId\thelpfulnessLevel\n")
    shard(folder / "noteStatusHistory-00000.zip", [{"noteId": 1, "currentStatus": "NEEDS_MORE_RATINGS"}])
    report = xpose_ray.import_data("community-notes", folder, workspace)
    assert posts(workspace, "helpfulness") == {0: 50, 2: 0, 3: 0}
    assert report.problems == {"malformed_row": ["notes-00000.tsv, row 3: 13 of 12 cells"]}

    shard(folder / "later/ratings-00000.zip", votes(0, "HELPFUL", "HELPFUL"))
    with pytest.raises(InputError, match="two downloads"):
        xpose_ray.import_data("community-notes", folder, workspace)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (note(0, tweetId="1.88278427955983e+18"), r"1\.88278427955983e\+18.*rounds its ids"),
        ({name: cell for name, cell in note(0).items() if name != "trustworthySources"}, "column trustworthySources"),
        ({"id": 1, "text": "A post"}, "header of X's notes"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(run, record, message):
    with pytest.raises(InputError, match=message):
        run([record])


def test_a_cut_zip_and_ratings_alone_are_refused(tmp_path, workspace):
    file = shard(tmp_path / "ratings-00000.zip", votes(0, "HELPFUL"))
    with pytest.raises(InputError, match="no notes"):
        xpose_ray.import_data("community-notes", file, workspace)
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(InputError, match="cut short"):
        xpose_ray.import_data("community-notes", file, workspace)


def test_text_and_images_from_a_file_survive_new_votes_and_a_spell_of_disagreement(run, tmp_path, workspace):
    records = [["tweet_id", "text", "image", "label", "split"], [POST, "The dam burst", "a.jpg", "true", "test"]]
    file = write_csv(tmp_path / "mine/posts.csv", *records, [7, "Has no note", "", "", ""])
    (tmp_path / "mine/a.jpg").write_bytes(picture())
    notes = [note(0), note(1)]
    run(notes, posts_file=str(file))
    columns = ("post_id", "text", "images", "language", "content_id", "label", "split")
    before = sorted(rows("posts", workspace, *columns), key=str)
    assert [(post["text"], len(post["images"])) for post in before] == [("The dam burst", 1), (None, 0)]
    assert {(post["label"], post["split"]) for post in before} == {("miscaptioned", None)}

    assert run(notes).counts["posts"] == {"unchanged": 2}
    run([*notes, note(2, TRUE, post=0)])
    run(notes, votes(0, "HELPFUL"))
    assert sorted(rows("posts", workspace, *columns), key=str) == before
    assert posts(workspace, "helpfulness")[0] == 100


def test_a_post_from_another_import_is_left_alone(run, tmp_path, workspace):
    xpose_ray.import_data("posts", write_csv(tmp_path / "p.csv", ["id", "text", "label"], [POST, "A", "ok"]), workspace)
    assert run([note(0)]).problems == {"kept_from_another_import": [str(POST)]}
    assert posts(workspace, "label") == {0: "ok"}


def test_other_formats_refuse_a_dry_run(workspace):
    with pytest.raises(SetupError, match="Only community-notes has a dry run"):
        xpose_ray.import_data("posts", DEMO / "posts.csv", workspace, overrides=["imports.dry_run=true"])
    assert not workspace.exists()


def test_real_downloads_of_2021_and_2025(shared_data, workspace):
    folder = shared_data / "community-notes"
    report = xpose_ray.import_data("community-notes", folder / "2021", workspace)
    assert list(report.problems) == ["notes_disagree"]
    cast = defaultdict(Counter)
    with (folder / "2021/ratings-00000.tsv").open() as stream:
        for rating in csv.DictReader(stream, delimiter="\t"):
            cast[rating["noteId"]].update(yes=int(rating["helpful"]), no=int(rating["notHelpful"]))
    old = rows("posts", workspace)
    for post in old:
        total = sum((cast[note_id] for note_id in json.loads(post["extra"])["note_ids"]), Counter())
        assert post["helpfulness"] == 100 * total["yes"] / max(total.total(), 1)

    counts = xpose_ray.import_data("community-notes", folder, workspace).counts["posts"]
    assert counts["added"] > 500 and not counts["updated"] and counts["unchanged"] >= len(old) > 1000
    files = table_files(workspace)
    xpose_ray.import_data("community-notes", folder, workspace)
    assert table_files(workspace) == files


@pytest.mark.slow
def test_the_benchmark_counts_votes_across_blocks():
    command = [sys.executable, "-m", "benchmarks.ratings", "--ratings=50000", "--notes=200"]
    result = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))
    assert (result["posts"], result["wrong_helpfulness"]) == (200, 0)


@pytest.mark.parametrize(("delimiter", "encoding"), [(";", "utf-8-sig"), (", ", "utf-8"), ("\t", "utf-16")])
def test_notes_that_were_saved_again(tmp_path, workspace, delimiter, encoding):
    first, second = note(0, summary="一张照片", trustworthySources=1.0), note(1, trustworthySources=True)
    lines = [["Notes of May"], [], map(str.upper, first), first.values(), [], second.values(), [""] * len(first)]
    (tmp_path / "mine.csv").write_text("\r\n".join(delimiter.join(map(str, cells)) for cells in lines), encoding)
    overrides = ["imports.notes.about_images=true"]
    report = xpose_ray.import_data("community-notes", tmp_path / "mine.csv", workspace, overrides=overrides)
    assert (posts(workspace, "label"), report.problems) == ({0: "miscaptioned"}, {})
    assert "2 of " in report.notes[0]
