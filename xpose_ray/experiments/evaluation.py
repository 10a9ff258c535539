"""The paper's experiments (sections 5 and 6) on any labelled workspace."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from xpose_ray.config import Config, ablations, with_overrides
from xpose_ray.errors import SetupError
from xpose_ray.experiments.models import Model, trained_model
from xpose_ray.experiments.post_set import PostSet
from xpose_ray.experiments.sweep import Candidate, TrialRunner, candidate, run_sweeps
from xpose_ray.progress import Progress
from xpose_ray.training.calibration import reliability
from xpose_ray.training.metrics import bootstrap_interval, scores
from xpose_ray.workspace import Workspace

CONDITIONS: dict[str, dict[str, Any]] = {
    "configured": {},
    "past_only": {"data.past_only": True},
    "chronological": {"data.split": "chronological", "data.past_only": True},
    "random": {"data.split": "random"},
    "grouped": {"data.split": "grouped"},
}

Result = dict[str, Any]


class Evaluation:
    def __init__(self, workspace: Workspace, config: Config, run: TrialRunner, progress: Progress) -> None:
        self._workspace = workspace
        self._config = with_overrides(config, {"train.seed": config.evaluate.seeds[0]})
        self._run = run
        self._progress = progress
        self._posts = PostSet(workspace, self._config)
        self.report: Result = {"classes": self._posts.classes, "seeds": list(config.evaluate.seeds), "notes": []}

    def run_conditions(self) -> None:
        """Table 2, then the second plot under the first row's settings."""
        self.report["rows"], first = [], None
        dated = all(post["posted_at"] for post in self._posts.posts if post["label"])
        for name in self._config.evaluate.conditions:
            if "data.past_only" in CONDITIONS[name] and not dated:
                self.report["notes"].append(f"`{name}` was not run, because some posts have no date.")
                continue
            config = with_overrides(self._config, CONDITIONS[name])
            posts = PostSet(self._workspace, config) if CONDITIONS[name] else self._posts
            ((chosen, row),) = self._rows(posts, {name: config})
            self.report["rows"].append(row)
            first = first or (posts, chosen)
        if first:
            posts, chosen = first
            amounts = self._config.evaluate.m_values
            results = self._over_seeds(posts, [with_overrides(chosen.config, {"detector.m": m}) for m in amounts])
            self.report["by_m"] = [{"m": m, **result} for m, result in zip(amounts, results, strict=True)]

    def run_ablations(self, build_variant: Callable[[Config], Workspace]) -> None:
        """Table 4. One that needs other inputs builds them beside the workspace's own."""
        configs = {"full model": self._config, **ablation_configs(self._config)}
        has_helpfulness = any(post["helpfulness"] is not None for post in self._posts.posts)

        def inputs(config: Config) -> object:
            return config.encoder, config.credibility, config.data.evidence

        own = (inputs(self._config), self._config.data)
        on_own_posts = {name: config for name, config in configs.items() if (inputs(config), config.data) == own}
        rows = {row["name"]: row for _, row in self._rows(self._posts, on_own_posts)}
        for name, config in configs.items():
            if config.data.min_train_helpfulness and not has_helpfulness:
                self.report["notes"].append(f"`{name}` was not run, because the posts have no helpfulness.")
            elif name not in rows:
                workspace = self._workspace if inputs(config) == inputs(self._config) else build_variant(config)
                rows[name] = self._rows(PostSet(workspace, config), {name: config})[0][1]
        self.report["ablations"] = [rows[name] for name in configs if name in rows]

    def _rows(self, posts: PostSet, configs: Mapping[str, Config]) -> list[tuple[Candidate, Result]]:
        self._progress.note(f"Evaluating {', '.join(configs)}")
        _require_test(posts)
        if self._config.evaluate.sweep:
            chosen = [sweep.winner for sweep in run_sweeps(posts, list(configs.values()), self._run)]
        else:
            chosen = [candidate(posts, config) for config in configs.values()]
        results = self._over_seeds(posts, [each.config for each in chosen])
        return [
            (each, {**_heading(name, posts), "chosen": each.changes, **result})
            for name, each, result in zip(configs, chosen, results, strict=True)
        ]

    def _over_seeds(self, posts: PostSet, configs: Sequence[Config]) -> list[Result]:
        seeds = self._config.evaluate.seeds
        groups = [[candidate(posts, config, {"train.seed": seed}) for seed in seeds] for config in configs]
        self._run(posts, [each.trial for group in groups for each in group if not each.trial.has_model()])
        return [_test_scores(posts, [trained_model(posts, each) for each in group]) for group in groups]


def ablation_configs(config: Config) -> dict[str, Config]:
    own, known = config.evaluate.ablation_settings, ablations()
    if unknown := own.keys() - known.keys():
        raise SetupError(f"evaluate.ablation_settings: there is no {min(unknown)}. There are: {', '.join(known)}.")
    return {name: with_overrides(with_overrides(config, changes), own.get(name, {})) for name, changes in known.items()}


def evaluate_model(posts: PostSet, model: Model) -> Result:
    if (classes := model.card.get("classes", posts.classes)) != posts.classes:
        raise SetupError(f"The model's classes are {', '.join(classes)}; the posts' are {', '.join(posts.classes)}.")
    _require_test(posts)
    notes = []
    if model.card.get("data", {}).get("recipe") != posts.recipe:
        notes.append("The model was trained on other data or another split, and may have seen these test posts.")
    row = {**_heading(model.name, posts), "chosen": {}, **_test_scores(posts, [model])}
    return {"classes": posts.classes, "seeds": [], "notes": notes, "rows": [row]}


def _require_test(posts: PostSet) -> None:
    if not posts.rows["test"]:
        raise SetupError(f"The {posts.split_method} split has no test posts. Add some, or set data.split=random.")


def _heading(name: str, posts: PostSet) -> Result:
    sizes = {split: len(rows) for split, rows in posts.rows.items()}
    return {"name": name, "split": posts.split_method, "past_only": posts.config.data.past_only, "posts": sizes}


def helpfulness_subsets(posts: PostSet) -> dict[int, np.ndarray]:
    """For each threshold that leaves any, which of the test posts reach it."""
    helpfulness = np.array([posts.posts[row]["helpfulness"] or 0 for row in posts.rows["test"]])
    return {least: helpfulness >= least for least in posts.config.evaluate.thresholds if (helpfulness >= least).any()}


def _test_scores(posts: PostSet, models: Sequence[Model]) -> Result:
    rows, classes = posts.rows["test"], len(posts.classes)
    labels = posts.labels[rows]
    probabilities = [model.probabilities(posts, rows) for model in models]
    predicted = np.stack(probabilities).argmax(2)
    subsets = helpfulness_subsets(posts)
    return {
        "test": _summarise(labels, predicted, classes),
        "reliability": _reliability(posts, models[0], probabilities[0]),
        "by_helpfulness": {
            str(h): _summarise(labels[keep], predicted[:, keep], classes) for h, keep in subsets.items()
        },
    }


def _reliability(posts: PostSet, model: Model, probabilities: np.ndarray) -> Result:
    on_the_side = np.isin(posts.classes, posts.misleading)
    probability = model.calibrate(probabilities)[:, on_the_side].sum(axis=1)
    measured = reliability(probability, on_the_side[posts.labels[posts.rows["test"]]])
    return {"calibrated": bool(model.card.get("calibration")), **measured}


def _summarise(labels: np.ndarray, predicted: np.ndarray, classes: int) -> Result:
    by_seed = [scores(labels, one_seed, classes) for one_seed in predicted]
    return {
        "posts": len(labels),
        **{name: np.mean([each[name] for each in by_seed], axis=0).tolist() for name in by_seed[0]},
        "macro_f1_by_seed": [each["macro_f1"] for each in by_seed],
        "interval": bootstrap_interval(labels, predicted, classes),
    }
