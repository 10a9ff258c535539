"""`train`, `tune`, `evaluate` and `compare` on Ray, which is started only when something has to be trained or built."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from xpose_ray.assessing.assessment import Assessment
from xpose_ray.assessing.verdicts import predict_verdicts
from xpose_ray.assessing.zero_shot import assess_zero_shot
from xpose_ray.commands.build import build_variant, embed_again
from xpose_ray.commands.runners import runner_for
from xpose_ray.common.hardware import pick_device
from xpose_ray.common.plain_text import counted
from xpose_ray.common.progress import Progress
from xpose_ray.config import Config
from xpose_ray.datasets.content_set import inputs_for
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.evaluation.comparison import Comparison
from xpose_ray.evaluation.evaluation import Evaluation, evaluate_model
from xpose_ray.evaluation.report import markdown, write_report
from xpose_ray.evidence.embeddings.own_vectors import Embedder
from xpose_ray.evidence.judge import JudgeSettings
from xpose_ray.pipelines.cluster import has_cluster, ray_session
from xpose_ray.training.history import TENSORBOARD_FOLDER
from xpose_ray.training.models import Model, check_name, save_model
from xpose_ray.training.sweep import Sweep, TrialRunner, by_inputs, candidate, expand_space, run_sweep
from xpose_ray.training.trials import Trial
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.store import Store, display, resolve


def train(
    workspace: Workspace, config: Config, name: str | None, progress: Progress, callbacks: Sequence[Any] = ()
) -> Model:
    check_name(name)
    with ExitStack() as cleanup:
        posts = PostSet(workspace, config, embedder=embedder_for(workspace, config, progress, cleanup))
        chosen = candidate(posts, config)
        _watch(posts, [chosen.trial], callbacks, progress, cleanup)
        if not (chosen.trial.has_model() and chosen.trial.result()):
            _fit(inputs_for(posts, chosen.trial.detector), chosen.trial, config, progress, cleanup)
    return save_model(posts, chosen, name)


def _fit(posts: PostSet, trial: Trial, config: Config, progress: Progress, cleanup: ExitStack) -> None:
    """Starting a Ray for one worker on this machine's CPUs would take longer than most trainings."""
    settings, rows = trial.train, posts.rows["train"]
    is_plain = settings.workers == 1 and not (settings.gpus_per_worker or settings.cpus_per_worker)
    is_alone = pick_device().type == "cpu" and not has_cluster(config.run.ray_address)
    if is_plain and is_alone and posts.size_gib(rows) <= settings.in_memory_limit_gib:
        progress.note(f"Training {trial.detector.name} on {counted(len(rows), 'post')} in this process")
        trial.run(posts.examples(rows), posts.examples(posts.rows["validation"]), lambda e: progress.note(e.summary))
        return
    from xpose_ray.pipelines.train import train_on_ray

    cleanup.enter_context(ray_session(config.run.ray_address))
    train_on_ray(posts, trial, config, progress)


def tune(
    workspace: Workspace, config: Config, name: str | None, progress: Progress, callbacks: Sequence[Any] = ()
) -> tuple[Model, Sweep]:
    check_name(name)
    with ExitStack() as cleanup:
        posts = PostSet(workspace, config, embedder=embedder_for(workspace, config, progress, cleanup))
        trials = [candidate(posts, config, changes).trial for changes in expand_space(config)]
        _watch(posts, trials, callbacks, progress, cleanup)
        sweep = run_sweep(posts, config, trial_runner(config, progress, cleanup))
    return save_model(posts, sweep.winner, name), sweep


def _watch(
    posts: PostSet, trials: Sequence[Trial], callbacks: Sequence[Any], progress: Progress, cleanup: ExitStack
) -> None:
    progress.note(f"To see the epochs: tensorboard --logdir {posts.workspace.location}/{TENSORBOARD_FOLDER}")
    if callbacks:
        from xpose_ray.pipelines.tracking import tracking

        # W&B's callback logs from an actor, even if nothing is left to train.
        cleanup.enter_context(ray_session(posts.config.run.ray_address))
        cleanup.enter_context(tracking(trials, callbacks))


def evaluate(
    workspace: Workspace,
    config: Config,
    model: Model | None,
    ablations: bool,
    out: str | Path | None,
    progress: Progress,
) -> dict[str, Any]:
    with ExitStack() as cleanup:
        embedder = embedder_for(workspace, config, progress, cleanup)
        if model:
            posts = PostSet(workspace, config, embedder=embedder)
            report = evaluate_model(posts, model)
            # The authors' checkpoints name neither their classes nor their encoder, so they get a score and no more.
            if "recipe" in model.card:
                predict_verdicts(posts, model)
        else:
            evaluation = Evaluation(workspace, config, trial_runner(config, progress, cleanup), progress, embedder)
            if ablations:
                evaluation.run_ablations(lambda variant: build_variant(workspace, variant, progress))
            else:
                evaluation.run_conditions()
            report = evaluation.report
    return _publish(report, workspace, f"reports/{model.name}" if model else "reports", out)


def compare(
    workspace: Workspace, config: Config, others: Sequence[Workspace], out: str | Path | None, progress: Progress
) -> dict[str, Any]:
    with ExitStack() as cleanup:

        def zero_shot(posts: PostSet, rows: Sequence[int], settings: JudgeSettings) -> list[Assessment]:
            return assess_zero_shot(posts, rows, settings, runner_for(len(rows), config.run, cleanup), progress)[1]

        embed = partial(embed_again, progress=progress)
        comparison = Comparison(trial_runner(config, progress, cleanup), zero_shot, embed, progress)
        report = comparison.report(workspace, config, others, embedder_for(workspace, config, progress, cleanup))
        return _publish(report, workspace, "reports", out)


def _publish(report: dict[str, Any], workspace: Workspace, folder: str, out: str | Path | None) -> dict[str, Any]:
    write_report(
        report, Store(*resolve(out)) if out else Store(workspace.store.filesystem, workspace.store.path(folder))
    )
    return {**report, "markdown": markdown(report), "location": display(out or f"{workspace.location}/{folder}")}


def embedder_for(workspace: Workspace, config: Config, progress: Progress, cleanup: ExitStack) -> Embedder:
    (posts,) = workspace.query("SELECT count(*) AS posts FROM posts")["posts"].to_pylist()
    return Embedder(runner_for(posts, config.run, cleanup), progress)


def trial_runner(config: Config, progress: Progress, cleanup: ExitStack) -> TrialRunner:
    def run(posts: PostSet, trials: Sequence[Trial], stop_poor: bool = False) -> None:
        for shown, own in by_inputs(posts, trials).items():
            from xpose_ray.pipelines.tune import run_trials

            cleanup.enter_context(ray_session(config.run.ray_address))
            run_trials(shown, own, stop_poor, config, progress)

    return run
