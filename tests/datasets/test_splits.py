import json
from collections import Counter, defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xpose_ray import SetupError
from xpose_ray.config import load_config
from xpose_ray.config.experiments import DataSettings
from xpose_ray.datasets.splits import assign_splits
from xpose_ray.training.sweep import expand_space
from xpose_ray.workspace.keys import digest


def posts(groups, **fields):
    blank = {"split": None, "posted_at": None, "extra": None, "source_id": None, "images": [], "image_hashes": []}
    own = ({"post_id": str(n), "content_id": str(n), "text": f"post {n}", "label": n % 2} for n in range(len(groups)))
    return [{**blank, **post, "group_id": group, **fields} for post, group in zip(own, groups, strict=True)]


@given(st.lists(st.sampled_from("abcdefghijkl"), min_size=1, max_size=60), st.integers(0, 9))
def test_grouped_folds_test_each_post_once_and_split_no_group_whatever_the_order(groups, seed):
    tested = Counter()
    for fold in range(5):
        settings = DataSettings(split="grouped", test_share=0.2, fold=fold, split_seed=seed)
        splits = assign_splits(posts(groups), settings)
        assert splits == assign_splits(posts(groups)[::-1], settings)
        assert len({(group, splits[str(n)]) for n, group in enumerate(groups)}) == len(set(groups))
        tested.update(post_id for post_id, split in splits.items() if split == "test")
    assert tested == dict.fromkeys(splits, 1)


@given(
    st.lists(st.tuples(*[st.none() | st.sampled_from("abcdefghijklmnop")] * 3), min_size=2, max_size=60),
    st.sampled_from(["auto", "grouped", "given"]),
    st.booleans(),
    st.integers(0, 9),
)
def test_no_event_and_no_duplicate_crosses_a_split_that_is_made(links, split, duplicates, seed):
    """Where the posts bring a split without validation, that part is made."""
    links = [("a", None, None), *links]
    found = posts([None] * len(links))
    for post, (event, story, picture) in zip(found, links, strict=True):
        post |= {"extra": json.dumps({"event": event}), "split": "train" if split == "given" else None}
        post |= {"text": f"The {story} dam{story} has burst{story}"} if story else {}
        post |= {"image_hashes": [digest(picture)[:16]] if picture else []}
    shares = {"validation_share": 0.3, "test_share": 0.3, "split_seed": seed}
    splits = assign_splits(found, DataSettings(split=split, group_by="event", group_duplicates=duplicates, **shares))
    assert splits.keys() == {post["post_id"] for post in found}
    sides = defaultdict(set)
    for post, own in zip(found, links, strict=True):
        for link in enumerate(own if duplicates else own[:1]):
            sides[link].add(splits[post["post_id"]])
    assert all(len(found_in) == 1 for (_, name), found_in in sides.items() if name)


def test_a_random_split_keeps_the_classes_shares():
    splits = assign_splits(posts([None] * 200), DataSettings())
    counts = Counter((split, int(post_id) % 2) for post_id, split in splits.items())
    assert counts == {(s, label): n for s, n in [("train", 80), ("validation", 10), ("test", 10)] for label in (0, 1)}


def test_two_samples_of_one_post_stay_together_by_default():
    twins = [{**post, "source_id": str(number // 2)} for number, post in enumerate(posts([None] * 100))]
    splits = assign_splits(twins, DataSettings())
    assert all(splits[str(number)] == splits[str(number + 1)] for number in range(0, 100, 2))


def test_validation_is_taken_from_training_where_none_is_given():
    given = posts([None] * 20, split="train")
    given[0]["split"] = "test"
    assert Counter(assign_splits(given, DataSettings()).values()) == {"train": 17, "validation": 2, "test": 1}


@given(st.integers(0, 9))
def test_duplicates_and_their_groups_stay_together_whatever_the_order(seed):
    found = posts([None] * 60)
    found[0] |= {"text": "The dam has burst tonight"}
    found[1] |= {"text": "RT @a: the dam has burst tonight!", "image_hashes": [None, "00ff00ff00ff00ff"]}
    found[2] |= {"image_hashes": ["00ff00ff00ff00fc"], "group_id": "flood"}
    found[3] |= {"group_id": "flood"}
    found[4] |= {"text": "post 3", "content_id": "3", "label": 1}
    settings = DataSettings(group_duplicates=True, test_share=0.4, validation_share=0.3, split_seed=seed)
    splits = assign_splits(found, settings)
    assert splits == assign_splits(found[::-1], settings)
    assert len({splits[str(n)] for n in range(5)}) == 1
    assert len(set(splits.values())) == 3


def test_a_post_under_two_labels_is_dropped_and_the_others_keep_their_split():
    found = posts([None] * 40)
    found[1] |= {"text": "post 0", "content_id": "0"}
    for n in (2, 3):
        found[n] |= {"text": None, "source_id": "tweet", "content_id": "nothing"}
    for n in (4, 5):
        found[n] |= {"text": None, "content_id": "nothing"}
    for n in (6, 7):
        found[n] |= {"source_id": "an id used twice"}
    found[10] |= {"text": "post 8", "content_id": "8"}
    kept = assign_splits(found, DataSettings(conflicting_labels="keep"))
    assert assign_splits(found, DataSettings()) == {str(n): kept[str(n)] for n in range(4, 40)}


@pytest.mark.parametrize(
    ("split", "message"), [("chronological", "needs dates"), ("grouped", "group_by"), ("given", "no split")]
)
def test_a_split_that_cannot_be_made_says_why(split, message):
    with pytest.raises(SetupError, match=message):
        assign_splits(posts([None] * 9), DataSettings(split=split, group_by="event"))


def test_a_sweep_is_the_papers_grid_or_any_other_with_ranges():
    grid = expand_space(load_config())
    assert {tuple(changes.values()) for changes in grid} == {(m, lr) for m in (1, 3, 5, 10) for lr in (1e-4, 5e-5)}
    ranged = ["tune.space.train.learning_rate={low: 1e-5, high: 1e-3, log: true}", "tune.space.detector.m=null"]
    draws = [changes["train.learning_rate"] for changes in expand_space(load_config(overrides=ranged))]
    assert len(set(draws)) == 8
    assert 1e-5 <= min(draws) < 1e-4 < max(draws) <= 1e-3
    with pytest.raises(SetupError, match="only `detector` and `train`"):
        expand_space(load_config(overrides=["tune.space.data.past_only=[true, false]"]))
