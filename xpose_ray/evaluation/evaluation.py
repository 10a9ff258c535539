"""The paper's experiments (sections 5 and 6) on any labelled workspace."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from xpose_ray.common.progress import Progress
from xpose_ray.config import Config
from xpose_ray.config.loading import ablations, with_overrides
from xpose_ray.datasets.content_set import inputs_for
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.detectors.settings import reads_evidence
from xpose_ray.errors import SetupError
from xpose_ray.evaluation.baselines import baselines, evidence_worth, without_evidence
from xpose_ray.evaluation.protocol import choose, conditions, train_seeds, with_first_seed
from xpose_ray.evaluation.scoring import Result, cautions, heading, require_test, score_models
from xpose_ray.evidence.embeddings.own_vectors import Embedder
from xpose_ray.training.models import Model, trained_model
from xpose_ray.training.sweep import Candidate, TrialRunner, candidate, run_here
from xpose_ray.workspace import Workspace


class Evaluation:
    def __init__(
        self,
        workspace: Workspace,
        config: Config,
        run: TrialRunner,
        progress: Progress,
        embedder: Embedder | None = None,
    ) -> None:
        self._workspace = workspace
        self._config = with_first_seed(config)
        self._run = run
        self._progress = progress
        self._posts = PostSet(workspace, self._config, embedder=embedder)
        self._reads_evidence = reads_evidence(config.detector)
        self.report: Result = {"classes": self._posts.classes, "seeds": list(config.evaluate.seeds), "notes": []}
        self.report |= {"detector": config.detector.name, "baselines": []}

    def run_conditions(self) -> None:
        """Table 2, then the second plot under the first row's settings."""
        self.report["rows"], first = [], None
        for name, posts in conditions(self._posts, self.report["notes"], self._reads_evidence):
            ((chosen, row),) = self._rows(posts, {name: posts.config})
            self.report["rows"].append(row)
            self.report["baselines"].append(self._baselines(name, posts, chosen.config))
            first = first or (posts, chosen)
        self.report["notes"] += cautions(first[0]) if first else []
        if first and reads_evidence(first[1].config.detector):
            posts, chosen = first
            amounts = self._config.evaluate.m_values
            results = self._over_seeds(posts, [_with_amount(chosen.config, m) for m in amounts])
            self.report["by_m"] = [{"m": m, **result} for m, result in zip(amounts, results, strict=True)]

    def run_ablations(self, build_variant: Callable[[Config], Workspace]) -> None:
        """Table 4. One that needs other inputs builds them beside the workspace's own."""
        if not self._reads_evidence:
            raise SetupError(f"{self._config.detector.name} reads no evidence, so it has no ablations.")
        configs = {"full model": self._config, **ablation_configs(self._config)}
        has_helpfulness = any(post["helpfulness"] is not None for post in self._posts.posts)

        def inputs(config: Config) -> object:
            return config.encoder, config.credibility, config.data.evidence

        own = (inputs(self._config), self._config.data)
        on_own_posts = {name: config for name, config in configs.items() if (inputs(config), config.data) == own}
        results = self._rows(self._posts, on_own_posts)
        rows = {row["name"]: row for _, row in results}
        for name, config in configs.items():
            if config.data.min_train_helpfulness and not has_helpfulness:
                self.report["notes"].append(f"`{name}` was not run, because the posts have no helpfulness.")
            elif name not in rows:
                workspace = self._workspace if inputs(config) == inputs(self._config) else build_variant(config)
                rows[name] = self._rows(PostSet(workspace, config), {name: config})[0][1]
        self.report["baselines"].append(self._baselines("full model", self._posts, results[0][0].config))
        self.report["ablations"] = [rows[name] for name in configs if name in rows]

    def _baselines(self, name: str, posts: PostSet, chosen: Config) -> Result:
        beside = baselines(name, posts, self._reads_evidence)
        if self._reads_evidence:
            groups = train_seeds(posts, [chosen, without_evidence(chosen)], self._run)
            answers = [_answers(posts, [trained_model(posts, each) for each in group]) for group in groups]
            beside["scores"]["without_evidence"] = evidence_worth(posts, posts.rows["test"], *answers)
        return beside

    def _rows(self, posts: PostSet, configs: Mapping[str, Config]) -> list[tuple[Candidate, Result]]:
        self._progress.note(f"Evaluating {', '.join(configs)}")
        require_test(posts)
        chosen = choose(posts, list(configs.values()), self._run)
        results = self._over_seeds(posts, [each.config for each in chosen])
        return [
            (each, {**heading(name, posts), "chosen": each.changes, **result})
            for name, each, result in zip(configs, chosen, results, strict=True)
        ]

    def _over_seeds(self, posts: PostSet, configs: Sequence[Config]) -> list[Result]:
        groups = train_seeds(posts, configs, self._run)
        return [score_models(posts, [trained_model(posts, each) for each in group]) for group in groups]


def _answers(posts: PostSet, models: Sequence[Model]) -> np.ndarray:
    return np.stack([model.probabilities(posts, posts.rows["test"]).argmax(1) for model in models])


def _with_amount(config: Config, m: int) -> Config:
    """MR2's Figure 7 varies the found images too."""
    sees_images = config.detector.given(config.visual_evidence.enabled).m_visual
    return with_overrides(config, {"detector.m": m} | ({"detector.m_visual": m} if sees_images else {}))


def ablation_configs(config: Config) -> dict[str, Config]:
    own, known = config.evaluate.ablation_settings, ablations()
    if config.detector.name == "retrieval":
        known = _retrieval_ablations(config)
    # Some change TRENT's architecture, and say nothing of another detector.
    chosen = config.detector.name
    known = {name: each for name, each in known.items() if each.get("detector", {}).get("name", chosen) == chosen}
    if unknown := own.keys() - known.keys():
        raise SetupError(f"evaluate.ablation_settings: there is no {min(unknown)}. There are: {', '.join(known)}.")
    return {name: with_overrides(with_overrides(config, changes), own.get(name, {})) for name, changes in known.items()}


def _retrieval_ablations(config: Config) -> dict[str, dict[str, Any]]:
    """MR2's section 5.3."""
    images = config.detector.given(config.visual_evidence.enabled).m_visual or 0
    return {
        "no-visual-evidence": {"detector.m_visual": 0},
        "no-textual-evidence": {"detector.routes": [], "detector.m_visual": images},
        "no-evidence": {"detector.routes": [], "detector.m_visual": 0},
    }


def evaluate_model(posts: PostSet, model: Model) -> Result:
    if (classes := model.card.get("classes", posts.classes)) != posts.classes:
        raise SetupError(f"The model's classes are {', '.join(classes)}; the posts' are {', '.join(posts.classes)}.")
    require_test(posts)
    notes = []
    if model.card.get("data", {}).get("recipe") != inputs_for(posts, model.detector_settings).recipe:
        notes.append("The model was trained on other data or another split, and may have seen these test posts.")
    row = {**heading(model.name, posts), "chosen": {}, **score_models(posts, [model])}
    beside = [baselines(model.name, posts, reads_evidence=not model.reads)]
    if not model.reads:
        trained_as = {"detector": model.card["detector"], "train": model.card.get("settings", {}).get("train", {})}
        unaided = candidate(posts, without_evidence(with_overrides(posts.config, trained_as)))
        run_here(posts, [] if unaided.trial.has_model() else [unaided.trial])
        answers = (_answers(posts, [each]) for each in (model, trained_model(posts, unaided)))
        beside[0]["scores"]["without_evidence"] = evidence_worth(posts, posts.rows["test"], *answers)
    return {"classes": posts.classes, "seeds": [], "notes": notes, "rows": [row], "baselines": beside}
