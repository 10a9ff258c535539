"""Buys the posts that a workspace lacks, or says what that would cost."""

import math
from collections.abc import Sequence
from itertools import zip_longest

from xpose_ray.common.plain_text import counted
from xpose_ray.config import Config
from xpose_ray.engine.spending import spent_usd
from xpose_ray.sources.community_notes.labels import Labelled
from xpose_ray.sources.community_notes.notes import CLASSES
from xpose_ray.sources.community_notes.x_api import POSTS_PER_CALL, XApi
from xpose_ray.sources.importer import Importer
from xpose_ray.workspace.keys import digest


def estimate(importer: Importer, posts: int, config: Config) -> None:
    cost = _cost(posts, config)
    if not config.imports.notes.x_api:
        cost = f"0 calls, since imports.notes.x_api is off. With it on: {cost}"
    importer.report.notes += [f"Dry run, nothing imported. Still needed: {cost}.", _spent(importer, config)]


def buy(importer: Importer, api: XApi, posts: Sequence[Labelled], config: Config) -> None:
    """Each reply is stored before the next call, so a kill loses one call at most."""
    post_ids, done = _fair_order(posts), 0
    while done < len(post_ids):
        asked, rows = api.look_up(post_ids[done : done + POSTS_PER_CALL])
        if not asked:
            importer.report.notes.append(
                f"Stopped at the cap. Still needed: {_cost(len(post_ids) - done, config)}. "
                "Raise spending.cap_usd and run the same command to continue."
            )
            break
        if rows:
            importer.workspace.append(importer.run_id, "x_posts", rows)
        for post_id in sorted(set(post_ids[done : done + asked]) - {row["post_id"] for row in rows}):
            importer.report.problems["x_api_no_answer"].append(post_id)
        done += asked
    importer.workspace.compact()
    importer.report.notes.append(f"Asked the X API for {counted(done, 'post')}. {_spent(importer, config)}")


def _fair_order(posts: Sequence[Labelled]) -> list[str]:
    """The classes in turn, each shuffled, so that a cap leaves a balanced sample in which no date gives one away."""
    classes = [sorted((post.post_id for post in posts if post.label == label), key=digest) for label in CLASSES]
    return [post_id for turn in zip_longest(*classes) for post_id in turn if post_id]


def _cost(posts: int, config: Config) -> str:
    usd = posts * config.imports.notes.usd_per_post
    calls = math.ceil(posts / POSTS_PER_CALL)
    return f"{counted(calls, 'call')} to the X API for {counted(posts, 'post')}, at most ${usd:,.3f}"


def _spent(importer: Importer, config: Config) -> str:
    return (
        f"The workspace has spent ${spent_usd(importer.workspace):,.3f} of its cap of ${config.spending.cap_usd:,.2f}."
    )
