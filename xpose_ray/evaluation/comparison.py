"""Every detector and zero-shot judge on the same posts (the paper's Table 2), and on other sets (its Table 3).

S seeds, N posts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from xpose_ray.assessing.assessment import Assessment
from xpose_ray.common.plain_text import counted
from xpose_ray.common.progress import Progress
from xpose_ray.config import Config
from xpose_ray.config.loading import config_from, with_overrides
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.detectors.registry import DETECTORS, section_key, usual_detectors
from xpose_ray.detectors.settings import reads_evidence
from xpose_ray.errors import SetupError
from xpose_ray.evaluation.baselines import baselines, evidence_worth, without_evidence
from xpose_ray.evaluation.protocol import choose, conditions, seed_models, train_seeds, with_first_seed
from xpose_ray.evaluation.scoring import (
    Result,
    answers_of,
    early_scores,
    heading,
    lead,
    require_test,
    score_predictions,
)
from xpose_ray.evidence.embeddings.own_vectors import Embedder
from xpose_ray.evidence.judge import JudgeSettings
from xpose_ray.training.models import Model, trained_model
from xpose_ray.training.sweep import TrialRunner, expand_space
from xpose_ray.workspace import Workspace

REFERENCE = "trent"

Judge = Callable[[PostSet, Sequence[int], JudgeSettings], Sequence[Assessment]]
Embed = Callable[[Workspace, Config], object]


@dataclass
class Exam:
    """Posts to be scored on, and each entrant's classes [S, N] for them."""

    heading: Result
    posts: PostSet
    rows: Sequence[int]
    answers: dict[str, np.ndarray] = field(default_factory=dict)
    about: dict[str, Result] = field(default_factory=dict)
    """What each detector was, what it cost, and its scores by the minutes of replies that it was given."""
    unaided: np.ndarray | None = None
    """The reference's classes when it is trained without evidence."""

    def answers_of(self, models: Sequence[Model]) -> np.ndarray:
        """For another set, as misleading or not."""
        best, card = answers_of(models, self.posts, self.rows), models[0].card
        return np.isin(card["classes"], card["misleading"])[best].astype(int) if "workspace" in self.heading else best

    def table(self, reference: str) -> Result:
        rows = []
        for name, answers in self.answers.items():
            about = self.about.get(name, {"by_reply_minutes": {}})
            rows.append({"name": name, **about, **score_predictions(self.posts, self.rows, answers)})
            if reference in self.answers and name != reference:
                rows[-1]["against_reference"] = lead(self.posts, self.rows, answers, self.answers[reference])
        return self.heading | {"classes": self.posts.classes, "reference": reference, "rows": rows}


class Comparison:
    def __init__(self, run: TrialRunner, judge: Judge, embed: Embed, progress: Progress) -> None:
        self._run, self._judge, self._embed, self._progress = run, judge, embed, progress
        self._notes: list[str] = []

    def report(
        self, workspace: Workspace, config: Config, others: Sequence[Workspace], embedder: Embedder | None = None
    ) -> Result:
        """The first condition's models also sit the `others`."""
        _require_equal_budgets(config)
        judges, configs = judge_settings(config), detector_configs(config)
        reference, with_evidence = next(iter(configs)), REFERENCE in configs
        own = PostSet(workspace, with_first_seed(config), embedder=embedder)
        embed = self._embed if with_evidence else None
        tables: list[Result] = []
        beside = []
        for name, posts in conditions(own, self._notes, with_evidence):
            require_test(posts)
            exams = [Exam(heading(name, posts), posts, posts.rows["test"])]
            exams += [_other_set(other, posts, embed) for other in others if not tables]
            self._notes += [
                f"Under these `data` settings, no post of `{exam.heading['name']}` has evidence."
                for exam in exams
                if with_evidence and not any(exam.posts.evidence.values())
            ]
            self._progress.note(f"Comparing under {name}")
            self._enter_detectors(posts, exams)
            for exam in exams:
                self._enter_judges(exam, judges)
                tables.append(exam.table(reference))
                elsewhere = None if exam.posts is posts else (exam.posts, exam.rows)
                beside.append(baselines(exam.heading["name"], posts, with_evidence, elsewhere))
                if exam.unaided is not None:
                    answers = exam.answers[reference], exam.unaided
                    beside[-1]["scores"]["without_evidence"] = evidence_worth(exam.posts, exam.rows, *answers)
        tables.sort(key=lambda table: "workspace" in table)
        notes = list(dict.fromkeys(self._notes))
        return {"comparison": tables, "baselines": beside, "seeds": list(config.evaluate.seeds), "notes": notes}

    def _enter_detectors(self, posts: PostSet, exams: Sequence[Exam]) -> None:
        configs = detector_configs(posts.config)
        chosen = choose(posts, list(configs.values()), self._run)
        groups = train_seeds(posts, [each.config for each in chosen], self._run)
        for name, winner, group in zip(configs, chosen, groups, strict=True):
            results = [each.trial.result() for each in group]
            if not all(result and result.score is not None for result in results):
                self._notes.append(f"`{name}` is left out where its training diverged. Lower train.learning_rate.")
                continue
            models = [trained_model(posts, each) for each in group]
            parameters = sum(each.numel() for each in models[0].detector.parameters())
            seconds = fmean(result.seconds for result in results if result)
            about = {"chosen": winner.changes, "parameters": parameters, "training_seconds": seconds}
            for exam in exams:
                early = early_scores(posts, exam.rows, models) if exam.posts is posts else {}
                exam.answers[name], exam.about[name] = exam.answers_of(models), about | {"by_reply_minutes": early}
            if name == REFERENCE:
                (unaided,) = seed_models(posts, [without_evidence(winner.config)], self._run)
                for exam in exams:
                    exam.unaided = exam.answers_of(unaided)

    def _enter_judges(self, exam: Exam, judges: dict[str, JudgeSettings]) -> None:
        if judges and (len(exam.posts.classes), len(exam.posts.misleading)) != (2, 1):
            self._notes.append("The judges only say misleading or not. To score them, set data.classes=binary.")
            return
        for name, settings in judges.items():
            given = [each.probabilities for each in self._judge(exam.posts, exam.rows, settings)]
            exam.answers[name] = np.array([[int(bool(each and each[1] > each[0])) for each in given]])
            if failed := given.count(None):
                self._notes.append(
                    f"`{name}` gave no answer for {failed:,} of {counted(len(given), 'post')} under "
                    f"`{exam.heading['name']}`; they count as not misleading. "
                    "`xpose export failures failures.csv` says why."
                )


def detector_configs(config: Config) -> dict[str, Config]:
    """The first is what the others are set against: TRENT, unless none reads evidence and so none needs a build."""
    names = config.evaluate.detectors or usual_detectors()
    configs = {name: with_overrides(config, {"detector.name": name}) for name in [REFERENCE, *names]}
    return configs if any(reads_evidence(configs[name].detector) for name in names) else {n: configs[n] for n in names}


def judge_settings(config: Config) -> dict[str, JudgeSettings]:
    # A ranking of the quotes would multiply the cost and change no answer.
    base = with_overrides(config, {"judge.kind": "vlm", "judge.rank_quotes": False})
    if taken := config.evaluate.judges.keys() & DETECTORS.keys():
        raise SetupError(f"evaluate.judges: {min(taken)} is the name of a detector. Give the judge another.")
    judges = {name: with_overrides(base, {"judge": own}).judge for name, own in config.evaluate.judges.items()}
    if any(judge.kind != "vlm" for judge in judges.values()):
        raise SetupError("evaluate.judges: each must be a VLM. A finding reads fact-checks, which give labels away.")
    return judges


def _require_equal_budgets(config: Config) -> None:
    own_sections = tuple(f"detector.{key}" for key in ("name", *(f"{section_key(name)}." for name in DETECTORS)))
    for key in expand_space(config)[0] if config.evaluate.sweep else ():
        if key.startswith(own_sections):
            raise SetupError(
                f"tune.space.{key} would give the detectors unequal sweeps. In a comparison, sweep only the settings "
                "that they share."
            )


def _other_set(workspace: Workspace, trained_on: PostSet, embed: Embed | None) -> Exam:
    """Its given test split, or else all its labelled posts, as misleading or not: two sets seldom share classes."""
    shown = trained_on.config.model_dump(include={"encoder", "embeddings", "data", "evaluate", "run"})
    config = config_from((workspace.manifest.settings or {}) | shown)
    try:
        if embed:
            embed(workspace, config)
        posts = PostSet(workspace, with_overrides(config, {"data.classes": "binary"}), embedder=trained_on.embedder)
        if embed:
            for role, tower in trained_on.towers.items():
                if posts.towers[role].recipe != tower.recipe:
                    raise SetupError(f"Its {role} vectors are not from {tower.name}, or are from another revision.")
            posts.with_evidence()
        labelled = np.flatnonzero(posts.labels >= 0).tolist()
        rows = [row for row in labelled if posts.posts[row]["split"] == "test"] or labelled
        if len(set(posts.labels[rows])) < 2:
            raise SetupError("It needs posts that are labelled misleading, and others that are labelled not.")
    except SetupError as error:
        raise SetupError(f"--test-on {workspace.location}: {error}") from error
    name = workspace.location.rstrip("/").rpartition("/")[2]
    return Exam({"name": name, "workspace": workspace.location, "posts": {"test": len(rows)}}, posts, rows)
