"""Runs trials on Ray Tune. They keep their own checkpoints and results, so a killed sweep resumes by running again."""

import io
import logging
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler

from xpose_ray.common.plain_text import counted
from xpose_ray.common.progress import Progress
from xpose_ray.config import Config
from xpose_ray.datasets.examples import Examples
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.errors import SetupError
from xpose_ray.pipelines import placement
from xpose_ray.settings import Pool
from xpose_ray.training.trials import Trial, TrialResult
from xpose_ray.workspace.temporary import TemporaryFolder


def run_trials(posts: PostSet, trials: Sequence[Trial], stop_poor: bool, config: Config, progress: Progress) -> None:
    settings = config.tune
    pool = Pool(cpus=settings.cpus_per_trial, gpus=settings.gpus_per_trial)
    placement.check_fit("tune", pool, placement.capacity(), "tune.cpus_per_trial or tune.gpus_per_trial")
    if (size := posts.size_gib(posts.rows["train"])) > config.train.in_memory_limit_gib:
        raise SetupError(
            f"A sweep holds its training data once on each node, and this takes {size:.1f} GiB. Raise "
            "train.in_memory_limit_gib, or use `xpose train`, which streams."
        )
    placement.wait_for_room("tune", [pool], config.run.resource_timeout_s)
    progress.note(f"Training {counted(len(trials), 'trial')} on {counted(len(posts.rows['train']), 'post')}")
    # `with_parameters` puts the data in the object store, where all of a node's trials read one copy.
    data = [posts.examples(posts.rows[name]) for name in ("train", "validation")]
    trainable = tune.with_parameters(_train, trials=list(trials), data=data, may_be_stopped=stop_poor)
    scheduler = ASHAScheduler(
        "epoch", "best_score", "max", max(t.train.epochs for t in trials) + settings.grace_epochs, settings.grace_epochs
    )
    logging.getLogger("ray.tune").setLevel(logging.ERROR)
    # Even at verbosity 0, Tune prints a banner that points to the scratch folder.
    with TemporaryFolder("tune") as scratch, redirect_stdout(io.StringIO()):
        results = tune.Tuner(
            tune.with_resources(trainable, {"cpu": pool.cpus, "gpu": pool.gpus}),
            param_space={"number": tune.grid_search(range(len(trials)))},
            tune_config=tune.TuneConfig(
                scheduler=scheduler if stop_poor else None,
                reuse_actors=True,
                trial_dirname_creator=lambda t: t.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=str(scratch),
                verbose=0,
                callbacks=[_Bookkeeper(trials, progress)],
                failure_config=tune.FailureConfig(max_failures=config.train.max_failures),
            ),
        ).fit()
        if results.errors:
            raise SetupError(f"A trial kept failing; finished ones are kept.\n{results.errors[0]}")
    if not all(trial.result() for trial in trials):
        raise SetupError("The sweep was interrupted. The same command continues it.")


def _train(config: dict[str, int], trials: Sequence[Trial], data: Sequence[Examples], may_be_stopped: bool) -> None:
    placement.hide_others_gpus()
    trial = trials[config["number"]]

    def after_epoch(epoch: Any) -> None:
        # A report waits for Tune's next round, which is only worth it if Tune may stop the trial.
        if may_be_stopped and not epoch.is_last:
            tune.report({"best_score": epoch.best_score, "epoch": epoch.number})

    trial.run(data[0], data[1], after_epoch)
    result = trial.result()
    tune.report({"best_score": (result and result.score) or 0, "epoch": trial.train.epochs})


class _Bookkeeper(tune.Callback):
    def __init__(self, trials: Sequence[Trial], progress: Progress) -> None:
        self._trials, self._progress, self._done = trials, progress, 0

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        ours, last = self._trials[trial.config["number"]], trial.last_result
        if last["epoch"] < ours.train.epochs:
            ours.record(TrialResult(last["best_score"], None, last["epoch"], stopped_early=True))
        self._done += 1
        self._progress.note(f"  {self._done} of {len(self._trials)}: {last['best_score']:.1f} macro-F1 on validation")
