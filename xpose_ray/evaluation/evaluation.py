"""The paper's experiments (sections 5 and 6) on any labelled workspace."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from xpose_ray.common.plain_text import counted
from xpose_ray.common.progress import Progress
from xpose_ray.config import Config
from xpose_ray.config.loading import ablations, with_overrides
from xpose_ray.datasets.content_set import inputs_for
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.detectors.settings import reads_evidence
from xpose_ray.errors import SetupError
from xpose_ray.evaluation.audit.report import FEW_POSTS
from xpose_ray.evaluation.baselines import baselines, evidence_worth, without_evidence
from xpose_ray.evaluation.protocol import choose, conditions, seed_models, with_first_seed
from xpose_ray.evaluation.scoring import Result, answers_of, heading, require_test, score_models
from xpose_ray.evidence.embeddings.own_vectors import Embedder
from xpose_ray.training.models import Model, trained_model
from xpose_ray.training.sweep import TrialRunner, candidate, run_here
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
        self._config, self._run, self._progress = with_first_seed(config), run, progress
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
            self._add_baselines(name, posts, chosen)
            first = first or (posts, chosen)
        if not first:
            return
        (posts, chosen), amounts = first, self._config.evaluate.m_values
        if (tested := len(posts.rows["test"])) < FEW_POSTS:
            self.report["notes"].append(f"The test split has only {counted(tested, 'post')}, so its scores say little.")
        if reads_evidence(chosen.detector):
            groups = seed_models(posts, [_with_amount(chosen, m) for m in amounts], self._run)
            self.report["by_m"] = [{"m": m, **score_models(posts, own)} for m, own in zip(amounts, groups, strict=True)]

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
                workspace = self._posts.workspace if inputs(config) == inputs(self._config) else build_variant(config)
                rows[name] = self._rows(PostSet(workspace, config), {name: config})[0][1]
        self._add_baselines("full model", self._posts, results[0][0])
        self.report["ablations"] = [rows[name] for name in configs if name in rows]

    def _add_baselines(self, name: str, posts: PostSet, chosen: Config) -> None:
        pair = seed_models(posts, [chosen, without_evidence(chosen)], self._run) if self._reads_evidence else ()
        self.report["baselines"].append(_baselines(name, posts, pair))

    def _rows(self, posts: PostSet, configs: Mapping[str, Config]) -> list[tuple[Config, Result]]:
        """Each with the settings that won its sweep."""
        self._progress.note(f"Evaluating {', '.join(configs)}")
        require_test(posts)
        chosen = choose(posts, list(configs.values()), self._run)
        groups = seed_models(posts, [each.config for each in chosen], self._run)
        return [
            (each.config, {**heading(name, posts), "chosen": each.changes, **score_models(posts, models)})
            for name, each, models in zip(configs, chosen, groups, strict=True)
        ]


def _baselines(name: str, posts: PostSet, with_and_without: Iterable[Sequence[Model]]) -> Result:
    """A detector that reads evidence gives its models, and then those that were trained without."""
    rows = posts.rows["test"]
    answers = [answers_of(models, posts, rows) for models in with_and_without]
    beside = baselines(name, posts, reads_evidence=bool(answers))
    if answers:
        beside["scores"]["without_evidence"] = evidence_worth(posts, rows, *answers)
    return beside


def _with_amount(config: Config, m: int) -> Config:
    """MR2's Figure 7 varies the found images too."""
    sees_images = config.detector.given(config.visual_evidence.enabled).m_visual
    return with_overrides(config, {"detector.m": m} | ({"detector.m_visual": m} if sees_images else {}))


def ablation_configs(config: Config) -> dict[str, Config]:
    own, chosen = config.evaluate.ablation_settings, config.detector.name
    known = _retrieval_ablations(config) if chosen == "retrieval" else ablations()
    # Some change TRENT's architecture, and say nothing of another detector.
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
    pair = []
    if not model.reads:
        trained_as = {"detector": model.card["detector"], "train": model.card.get("settings", {}).get("train", {})}
        unaided = candidate(posts, without_evidence(with_overrides(posts.config, trained_as)))
        run_here(posts, [] if unaided.trial.has_model() else [unaided.trial])
        pair = [[model], [trained_model(posts, unaided)]]
    beside = _baselines(model.name, posts, pair)
    return {"classes": posts.classes, "seeds": [], "notes": notes, "rows": [row], "baselines": [beside]}
