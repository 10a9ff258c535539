"""What every row of an evaluation goes through: a condition, a sweep on validation, and the winner on each seed."""

from collections.abc import Iterator, Sequence
from typing import Any

from xpose_ray.config import Config
from xpose_ray.config.loading import with_overrides
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.training.models import Model, trained_model
from xpose_ray.training.sweep import Candidate, TrialRunner, candidate, run_sweeps

CONDITIONS: dict[str, dict[str, Any]] = {
    "configured": {},
    "past_only": {"data.past_only": True},
    "chronological": {"data.split": "chronological", "data.past_only": True},
    "random": {"data.split": "random"},
    "grouped": {"data.split": "grouped"},
}


def with_first_seed(config: Config) -> Config:
    return with_overrides(config, {"train.seed": config.evaluate.seeds[0]})


def conditions(posts: PostSet, notes: list[str], reads_evidence: bool) -> Iterator[tuple[str, PostSet]]:
    """The posts under each of `evaluate.conditions`. One that they cannot meet leaves a note."""
    dated = all(post["posted_at"] for post in posts.labelled)
    for name in posts.config.evaluate.conditions:
        if name == "past_only" and not reads_evidence:
            notes.append("`past_only` was not run, because the model reads no evidence.")
        elif "data.past_only" in CONDITIONS[name] and not dated:
            notes.append(f"`{name}` was not run, because some posts have no date.")
        else:
            yield name, posts.under(CONDITIONS[name]) if CONDITIONS[name] else posts


def choose(posts: PostSet, configs: Sequence[Config], run: TrialRunner) -> list[Candidate]:
    if posts.config.evaluate.sweep:
        return [sweep.winner for sweep in run_sweeps(posts, configs, run)]
    return [candidate(posts, config) for config in configs]


def train_seeds(posts: PostSet, configs: Sequence[Config], run: TrialRunner) -> list[list[Candidate]]:
    """For each config, a trained candidate for each of `evaluate.seeds`."""
    seeds = posts.config.evaluate.seeds
    groups = [[candidate(posts, config, {"train.seed": seed}) for seed in seeds] for config in configs]
    run(posts, [each.trial for group in groups for each in group if not each.trial.has_model()])
    return groups


def seed_models(posts: PostSet, configs: Sequence[Config], run: TrialRunner) -> Iterator[list[Model]]:
    """The models of `train_seeds`, which are loaded one config at a time."""
    return ([trained_model(posts, each) for each in group] for group in train_seeds(posts, configs, run))
