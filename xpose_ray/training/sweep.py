"""Which settings a sweep tries, and which of them wins."""

import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any, Protocol

from xpose_ray.config import Config
from xpose_ray.config.loading import with_overrides
from xpose_ray.datasets.content_set import inputs_for, pin_encoders
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.detectors.registry import detector_class
from xpose_ray.detectors.settings import reads_evidence
from xpose_ray.errors import SetupError
from xpose_ray.training.trials import Trial, TrialResult


class TrialRunner(Protocol):
    def __call__(self, posts: PostSet, trials: Sequence[Trial], stop_poor: bool = False) -> None:
        """Leaves each trial with a result, and each that was not stopped early with a model."""


@dataclass(frozen=True)
class Candidate:
    changes: dict[str, Any]
    config: Config
    trial: Trial


@dataclass(frozen=True)
class Sweep:
    winner: Candidate
    results: list[tuple[dict[str, Any], TrialResult]]
    """Each candidate's changes and its result on validation."""


def candidate(posts: PostSet, config: Config, changes: Mapping[str, Any] | None = None) -> Candidate:
    config = with_overrides(config, changes or {})
    detector = pin_encoders(posts, config.detector.given(config.visual_evidence.enabled))
    batch_size = min(config.train.batch_size, detector_class(detector.name).max_batch_size(detector) or math.inf)
    data, train = inputs_for(posts, detector).recipe, config.train.model_copy(update={"batch_size": batch_size})
    trial = Trial(posts.workspace.store, data, tuple(posts.classes), detector, train, config.run.checkpoint_every_s)
    settings = config.model_dump()
    return Candidate({key: reduce(getitem, key.split("."), settings) for key in changes or {}}, config, trial)


def by_inputs(posts: PostSet, trials: Sequence[Trial]) -> dict[PostSet, list[Trial]]:
    """The distinct trials, under the posts as their detectors see them."""
    groups: dict[PostSet, list[Trial]] = {}
    for trial in {trial.recipe: trial for trial in trials}.values():
        groups.setdefault(inputs_for(posts, trial.detector), []).append(trial)
    return groups


def run_here(posts: PostSet, trials: Sequence[Trial], stop_poor: bool = False) -> None:
    """A TrialRunner without Ray: one trial after another in this process, and none stopped early."""
    for shown, own in by_inputs(posts, trials).items():
        train, validation = (shown.examples(shown.rows[name]) for name in ("train", "validation"))
        for trial in own:
            trial.run(train, validation, lambda epoch: None)


def run_sweeps(posts: PostSet, configs: Sequence[Config], run: TrialRunner) -> list[Sweep]:
    """Sweeps on the same posts. Their trials go out together, which fills a cluster better than one sweep does."""
    # Trials may only be stopped for trailing others of their own sweep.
    together = [config for config in configs if not config.tune.stop_poor_trials]
    trials = [candidate(posts, config, changes).trial for config in together for changes in expand_space(config)]
    fresh = [trial for trial in trials if not trial.result()]
    run(posts, fresh)
    sweeps = [run_sweep(posts, config, run) for config in configs]
    _forget_losers(fresh, [sweep.winner for sweep in sweeps])
    return sweeps


def _forget_losers(trials: Sequence[Trial], winners: Sequence[Candidate]) -> None:
    recipes = {winner.trial.recipe for winner in winners}
    for trial in trials:
        if trial.recipe not in recipes:
            trial.forget_model()


def run_sweep(posts: PostSet, config: Config, run: TrialRunner) -> Sweep:
    candidates = [candidate(posts, config, changes) for changes in expand_space(config)]
    stop_poor = config.tune.stop_poor_trials

    def is_done(trial: Trial) -> bool:
        result = trial.result()
        return result is not None and (stop_poor or not result.stopped_early)

    to_do = [each.trial for each in candidates if not is_done(each.trial)]
    run(posts, to_do, stop_poor)
    results = [(each, result) for each in candidates if (result := each.trial.result())]
    finite = [(each, result.score) for each, result in results if result.score is not None]
    if not finite:
        raise SetupError("Every trial diverged. Lower train.learning_rate.")
    winner = max(finite, key=lambda pair: pair[1])[0]
    _forget_losers(to_do, [winner])
    if not winner.trial.has_model():
        run(posts, [winner.trial])
    return Sweep(winner, [(each.changes, each.trial.result() or result) for each, result in results])


def expand_space(config: Config) -> list[dict[str, Any]]:
    """Every combination of the listed values, each with seeded draws from the ranges."""
    dimensions = dict(_dimensions(config.tune.space))
    if "detector.name" not in dimensions and not reads_evidence(config.detector):
        # The usual space has it, and each amount of evidence would give the same model again.
        dimensions.pop("detector.m", None)
    lists = {key: values for key, values in dimensions.items() if isinstance(values, list)}
    ranges = {key: bounds for key, bounds in dimensions.items() if key not in lists}
    chance = random.Random(config.train.seed)
    return [
        dict(zip(lists, values, strict=True)) | {key: _draw(key, bounds, chance) for key, bounds in ranges.items()}
        for values in itertools.product(*lists.values())
        for _ in range(config.tune.samples if ranges else 1)
    ]


def _dimensions(space: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in space.items():
        key = prefix + name
        if not key.startswith(("detector", "train")):
            raise SetupError(f"tune.space.{key}: only `detector` and `train` settings can be swept.")
        if isinstance(value, dict) and not value.keys() & {"low", "high"}:
            yield from _dimensions(value, f"{key}.")
        elif value not in (None, []):
            yield key, value if isinstance(value, list | dict) else [value]


def _draw(key: str, bounds: Mapping[str, Any], chance: random.Random) -> float:
    try:
        # YAML reads 1e-4 as text.
        low, high = float(bounds["low"]), float(bounds["high"])
        if bounds.keys() - {"low", "high", "log"} or low > high:
            raise ValueError(bounds)
        value = (
            math.exp(chance.uniform(math.log(low), math.log(high))) if bounds.get("log") else chance.uniform(low, high)
        )
    except (KeyError, TypeError, ValueError):
        raise SetupError(f"tune.space.{key}: write a range as {{low: 1e-5, high: 1e-3, log: true}}.") from None
    return round(value) if isinstance(bounds["low"], int) and isinstance(bounds["high"], int) else value
