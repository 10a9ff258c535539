import gzip
import json
from collections import Counter
from datetime import UTC, datetime

import pytest

import xpose_ray
from tests.helpers import rows, table_files, write_csv
from xpose_ray.errors import InputError

HEADER = ("post_id", "reply_id", "parent_id", "user_id", "text", "posted_at")


@pytest.fixture
def add(tmp_path, workspace):
    posts = write_csv(tmp_path / "posts.csv", ("id", "text", "lang"), ("p", "Dam burst", "en"), ("q", "Comet", "en"))
    xpose_ray.import_data("posts", posts, workspace)

    def add(*records, name="replies.csv", header=HEADER, **settings):
        overrides = {f"imports.{key}": value for key, value in settings.items()}
        file = write_csv(tmp_path / name, header, *records)
        return xpose_ray.import_data("replies", file, workspace, overrides=overrides)

    return add


def shape(workspace):
    return [tuple(row.values()) for row in rows("replies", workspace, "reply_id", "parent_id", "depth")]


def test_parents_come_first_and_importing_twice_adds_nothing(add, workspace):
    records = [
        ("p", "c", "b", "ann", "Source?", "2024-05-01 12:00"),
        ("p", "a", "", "bo", "", "2024-05-01 11:30"),
        ("p", "b", "p", "cy", "Old photo", "2024-05-01 13:00+02:00"),
    ]
    add(*records)
    assert shape(workspace) == [("b", None, 1), ("a", None, 1), ("c", "b", 2)]
    first = rows("replies", workspace, "user_id", "text", "posted_at")[0]
    assert first == {"user_id": "cy", "text": "Old photo", "posted_at": datetime(2024, 5, 1, 11, tzinfo=UTC)}
    before = table_files(workspace)
    assert add(*reversed(records), name="renamed.csv").counts == {"reply trees": {"unchanged": 1}}
    assert table_files(workspace) == before


def test_a_tree_2000_replies_deep(add, workspace):
    add(*[("p", n, n - 1 or "p") for n in range(2000, 0, -1)])
    assert rows("replies", workspace, "depth") == list(range(1, 2001))


def test_a_reply_hangs_from_the_post_until_its_parent_comes(add, workspace):
    assert add(("p", "b", "a"), ("p", "c", "b")).problems == {
        "reply_parent_missing": ["p: b hangs from the post; its parent is a"]
    }
    assert shape(workspace) == [("b", None, 1), ("c", "b", 2)]
    assert rows("replies", workspace, "missing_parent_id") == ["a", None]
    add(("p", "a", "NULL"), name="more.csv")
    assert shape(workspace) == [("a", None, 1), ("b", "a", 2), ("c", "b", 3)]
    assert rows("failures", workspace) == []


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (
            [("p", "a", "b"), ("p", "b", "c"), ("p", "c", "b")],
            "row 4; replies.csv, row 5: under post p, .* b -> c -> b",
        ),
        ([("p", "a", "a")], "row 3: .* a cycle: a -> a"),
        ([("p", "a", "", "", "One"), ("p", "a", "", "", "Two")], "row 4: a different reply to p has the id a"),
        ([("p", "", "a")], "row 3 has no reply_id"),
        ([("p", "p", "a")], "row 3: the reply has its post's id"),
        ([("p", "a", "1.88278427955983e+18")], "row 3: the id .* has lost digits"),
    ],
)
def test_a_refused_file_stores_nothing(add, workspace, records, message):
    with pytest.raises(InputError, match=message):
        add(("q", "fine"), *records)
    assert shape(workspace) == []


def test_rows_that_are_not_replies_to_a_known_post_are_reported(add, workspace):
    with pytest.raises(InputError, match="Import the posts first"):
        add(("z", "a"))
    report = add(("p", "p", "0"), ("p", "a", "3"), ("z", "b", "0"), header=("Conversation ID", "id", "likes"))
    assert report.problems == {
        "row_is_the_post_itself": ["replies.csv, row 2"],
        "reply_to_unknown_post": ["replies.csv, row 4: z"],
    }
    assert rows("replies", workspace, "text", "extra") == [{"text": None, "extra": '{"likes": "3"}'}]


def test_replies_are_replaced_or_withdrawn_only_when_asked(add, workspace):
    add(("p", "1", "", "", "First"), ("q", "2"))
    with pytest.raises(InputError, match="the id 1 already belongs to a different reply"):
        add(("p", "1", "", "", "Another"), name="other.csv")
    add(("p", "1", "", "", "Edited"))
    assert sorted(rows("replies", workspace, "text")) == ["", "Edited"]
    add(("p", "1", "", "", "Edited"), withdraw_missing=True)
    assert rows("replies", workspace, "text") == ["Edited"]


def test_a_withdrawn_post_takes_its_replies_along(add, tmp_path, workspace):
    add(("p", "a"), ("q", "b"))
    posts = write_csv(tmp_path / "posts.csv", ("id", "text", "lang"), ("q", "Comet", "en"))
    xpose_ray.import_data("posts", posts, workspace, overrides=["imports.withdraw_missing=true"])
    assert shape(workspace) == [("b", None, 1)]


def repost(mid, parent="", date="2013-05-01 08:00:00"):
    return {"mid": mid, "parent": parent, "uid": "7", "text": "", "date": date}


def ced_entry(post_id, label, *reposts):
    original = {"text": "大坝决堤", "time": 1366783276, "likes": 3}
    return {"file": f"1_{post_id}_42.json", "label": label, "original": original, "reposts": reposts}


def test_ced_reads_alike_from_its_folders_and_from_lines(tmp_path):
    entries = [
        ced_entry("B", "non-rumor", repost("x", "y"), repost("y", "x")),
        ced_entry("A", "rumor", repost("b"), repost("b", "a"), repost("a"), repost("c", "gone", "03月05日 05:11")),
        ced_entry("C", "rumor"),
    ]
    for entry in entries:
        for folder, part in [("original-microblog", "original"), (f"{entry['label']}-repost", "reposts")]:
            (tmp_path / "CED_Dataset" / folder).mkdir(parents=True, exist_ok=True)
            (tmp_path / "CED_Dataset" / folder / entry["file"]).write_text(json.dumps(entry[part]))
    (tmp_path / "trees.jsonl").write_text("\n".join(map(json.dumps, entries)))
    workspace = tmp_path / "workspace"

    report = xpose_ray.import_data("ced", tmp_path, workspace)
    assert report.problems.keys() == {"reply_cycle", "reply_parent_missing", "reply_time_unreadable"}
    assert shape(workspace) == [("a", None, 1), ("c", None, 1), ("b", "a", 2)]
    assert rows("replies", workspace, "posted_at")[:2] == [datetime(2013, 5, 1, tzinfo=UTC), None]
    assert rows("posts", workspace, "label") == ["non-rumour", "rumour", "rumour"]
    assert json.loads(rows("posts", workspace, "extra")[0]) == {"likes": 3, "user_id": "42"}
    again = xpose_ray.import_data("ced", tmp_path / "trees.jsonl", workspace)
    assert again.counts == {"posts": {"unchanged": 3}, "reply trees": {"unchanged": 3}}


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        ('{"1": {"2": {"1": []}}}', "1 is in the tree twice"),
        ('{"2": []}', "no tree that starts with the thread's own id"),
        ('{"1": ' * 100_000 + "[]" + "}" * 100_000, "nested too deeply"),
    ],
    ids=["cycle", "no root", "too deep"],
)
def test_a_broken_rumoureval_tree_is_refused(tmp_path, workspace, structure, message):
    (tmp_path / "test").mkdir()
    for name, content in {
        "rumorCategory.json": '{"false": 1}',
        "test/thread_id.txt": "1\n",
        "test/thread_label.txt": "1\n",
        "test/posts.json": '{"1": {"text": "Dam burst", "time": 1407608643.0}}',
        "test/structures.json": f'{{"1": {structure}}}',
    }.items():
        (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        xpose_ray.import_data("rumoureval", tmp_path, workspace)
    assert rows("posts", workspace) == []


def test_the_real_rumoureval(shared_data, workspace):
    xpose_ray.import_data("rumoureval", shared_data / "rumoureval", workspace)
    assert Counter(rows("posts", workspace, "split")) == {"train": 297, "test": 28}
    assert Counter(rows("posts", workspace, "label")) == {"true": 145, "false": 74, "unverified": 106}
    texts = rows("replies", workspace, "text")
    assert (len(texts), texts.count(None)) == (5590, 347)
    assert xpose_ray.status(workspace)["misleading"] == ["false"]
    before = table_files(workspace)
    xpose_ray.import_data("rumoureval", shared_data / "rumoureval", workspace)
    assert table_files(workspace) == before


def test_real_ced_reposts_follow_their_post_closely(shared_data, tmp_path, workspace):
    with gzip.open(shared_data / "weibo-ced" / "trees.jsonl.gz") as lines:
        (tmp_path / "one.jsonl").write_bytes(line := next(lines))
    xpose_ray.import_data("ced", tmp_path / "one.jsonl", workspace)
    times = rows("replies", workspace, "posted_at")
    assert len(times) == len({repost["mid"] for repost in json.loads(line)["reposts"]})
    assert 0 <= (min(times) - rows("posts", workspace, "posted_at")[0]).total_seconds() < 3600
