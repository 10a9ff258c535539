"""Divides labelled posts into train, validation and test. The result does not depend on the posts' order."""

import json
from collections import defaultdict
from collections.abc import Sequence

from xpose_ray.errors import SetupError
from xpose_ray.training.experiment_settings import DataSettings
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Row


def split_method(posts: Sequence[Row], settings: DataSettings) -> str:
    if settings.split != "auto":
        return settings.split
    if any(post["split"] for post in posts):
        return "given"
    groups = [group for post in posts if (group := _group(post, settings.group_by)) is not None]
    return "grouped" if len(set(map(str, groups))) < len(groups) else "random"


def assign_splits(posts: Sequence[Row], settings: DataSettings) -> dict[str, str]:
    """Each post's split, by id."""
    method = split_method(posts, settings)
    if method == "chronological":
        return _by_time(posts, settings)
    if method == "grouped" and not any(_group(post, settings.group_by) for post in posts):
        raise SetupError(f"No post has a {settings.group_by}. Set data.group_by to a column that names their groups.")
    if method != "given":
        return _by_chance(posts, settings, grouped=method == "grouped")
    if without := [post["post_id"] for post in posts if not post["split"]]:
        raise SetupError(f"{len(without):,} labelled posts have no split, such as {without[0]}. Set data.split=random.")
    given = {post["post_id"]: post["split"] for post in posts}
    if "validation" in given.values():
        return given
    training = [post for post in posts if post["split"] == "train"]
    return given | _by_chance(training, settings.model_copy(update={"test_share": 0, "fold": 0}), grouped=True)


def _group(post: Row, column: str) -> object:
    if column == "group_id":
        # Two samples of one post on the platform belong together.
        return post["group_id"] or post["source_id"]
    return post[column] if column in post else json.loads(post["extra"] or "{}").get(column)


def _by_time(posts: Sequence[Row], settings: DataSettings) -> dict[str, str]:
    if undated := [post["post_id"] for post in posts if not post["posted_at"]]:
        raise SetupError(
            f"A chronological split needs dates, and {len(undated):,} posts have none, such as {undated[0]}."
        )
    ordered = sorted(posts, key=lambda post: (post["posted_at"], post["post_id"]))
    train = int(len(posts) * (1 - settings.validation_share - settings.test_share) + 1e-9)
    validation = max(1, int(len(posts) * settings.validation_share + 1e-9))
    names = ["train"] * train + ["validation"] * validation + ["test"] * len(posts)
    return {post["post_id"]: name for post, name in zip(ordered, names, strict=False)}


def _by_chance(posts: Sequence[Row], settings: DataSettings, grouped: bool) -> dict[str, str]:
    """Lays shuffled groups along a circle, and cuts test and then validation from it. Without groups, one per class."""
    test_start = settings.fold * settings.test_share
    if test_start >= 1 - 1e-9:
        raise SetupError(f"With data.test_share={settings.test_share:g} there is no fold {settings.fold}.")
    circles: dict[object, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for post in posts:
        group = _group(post, settings.group_by) if grouped else None
        name = digest(settings.split_seed, ["post", post["post_id"]] if group is None else group)
        circles[None if grouped else post["label"]][name].append(post["post_id"])

    splits: dict[str, str] = {}
    for groups in circles.values():
        total, before, places = sum(map(len, groups.values())), 0, {}
        for name in sorted(groups):
            places[name] = round((before + len(groups[name]) / 2) / total - test_start, 9) % 1
            before += len(groups[name])
        rest = sorted((name for name in groups if places[name] >= settings.test_share), key=places.__getitem__)
        validation = {name for name in rest if places[name] < settings.test_share + settings.validation_share}
        # A small set still gets something to validate on.
        validation = validation or set(rest[:1] if len(rest) > 1 else ())
        for name, post_ids in groups.items():
            split = "test" if places[name] < settings.test_share else "validation" if name in validation else "train"
            splits |= dict.fromkeys(post_ids, split)
    return splits
