"""Gives trials to Ray Tune's logger callbacks, such as those for MLflow and W&B.

Ray Train refuses these callbacks, and Tune would number a resumed trial's epochs from 1 again. So the driver calls them
itself, with what it reads from the trials' stored histories.
"""

import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from ray.train._internal.storage import StorageContext
from ray.tune import experiment
from ray.tune.logger import LoggerCallback
from ray.tune.utils import date_str, flatten_dict

from xpose_ray.errors import SetupError
from xpose_ray.training.history import measured
from xpose_ray.training.trials import PROTOCOL, Trial
from xpose_ray.workspace.temporary import TemporaryFolder

POLL_S = 2


@contextmanager
def tracking(trials: Sequence[Trial], given: LoggerCallback | Iterable[LoggerCallback]) -> Iterator[None]:
    """Each trial is one run with all of its epochs, including those that an earlier command trained."""
    callbacks = list(given) if isinstance(given, Iterable) else [given]
    if others := [callback for callback in callbacks if not isinstance(callback, LoggerCallback)]:
        raise SetupError(f"callbacks: {others[0]!r} is not an instance of ray.tune.logger.LoggerCallback.")
    for callback in callbacks:
        callback.setup()
    with TemporaryFolder("tracking") as scratch, ThreadPoolExecutor(1) as thread:
        storage, is_over = StorageContext(scratch, f"xpose_{date_str()}"), threading.Event()
        runs = [_Run(trial, storage, callbacks) for trial in {trial.recipe: trial for trial in trials}.values()]
        following = thread.submit(_follow, runs, callbacks, is_over)
        try:
            yield
        finally:
            is_over.set()
    if error := following.exception():
        raise SetupError(
            f"A callback failed ({error!r}). The training is kept, and the same call reports it again."
        ) from error


def _follow(runs: Sequence["_Run"], callbacks: Sequence[LoggerCallback], is_over: threading.Event) -> None:
    unfinished, is_last = runs, False
    while not is_last:
        is_last = is_over.wait(POLL_S)
        unfinished = [run for run in unfinished if not run.catch_up(is_last)]
    for callback in callbacks:
        callback.on_experiment_end(trials=[run.as_tune_trial for run in runs])


class _Run:
    def __init__(self, trial: Trial, storage: StorageContext, callbacks: Sequence[LoggerCallback]) -> None:
        self._trial, self._callbacks = trial, callbacks
        self._earlier_result, self._last_epoch = trial.result(), 0
        settings = {
            "detector": trial.detector.chosen(with_defaults=True),
            "train": trial.train.model_dump(include=PROTOCOL),
        }
        parameters = flatten_dict(settings, delimiter=".")
        self.as_tune_trial = experiment.Trial(
            "xpose",
            config=parameters,
            evaluated_params=parameters,
            storage=storage,
            trial_name_creator=lambda _: trial.run_name,
            stub=True,
        )

    def catch_up(self, is_last: bool) -> bool:
        """Reports the new epochs, and tells whether the run has ended."""
        # The result is read first, since it is written after the last epoch.
        result, run = self._trial.result(), self.as_tune_trial
        for epoch in self._trial.history():
            if epoch["epoch"] > self._last_epoch:
                if not self._last_epoch:
                    run.init_local_path()
                    for callback in self._callbacks:
                        callback.log_trial_start(run)
                self._last_epoch = epoch["epoch"]
                metrics = measured(epoch) | {"training_iteration": self._last_epoch}
                run.update_last_result(metrics)
                for callback in self._callbacks:
                    callback.log_trial_result(self._last_epoch, run, metrics)
        # An earlier command's result can be that of a trial which this one trains again, or trains further.
        is_final = result and not (result.stopped_early and result == self._earlier_result)
        has_ended = is_last or bool(result and is_final and self._last_epoch >= result.epochs)
        if has_ended and self._last_epoch:
            for callback in self._callbacks:
                callback.log_trial_end(run, failed=result is None)
        return has_ended
