"""A trial's metrics for each epoch, and their event files for TensorBoard."""

import math
import time
from typing import TypedDict

from xpose_ray.workspace.store import Store
from xpose_ray.workspace.temporary import TemporaryFolder

TENSORBOARD_FOLDER = "trials/tensorboard"


class EpochMetrics(TypedDict):
    """A value is None if training diverged, since JSON has no NaN."""

    epoch: int
    loss: float | None
    validation_macro_f1: float | None


History = list[EpochMetrics]


def finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def measured(epoch: EpochMetrics) -> dict[str, float]:
    """The metrics that have a value."""
    return {name: value for name, value in epoch.items() if name != "epoch" and isinstance(value, float)}


def write_events(store: Store, run_name: str, history: History) -> None:
    """Adds a file of the epochs that the run's files lack, since an object store cannot append to one."""
    from tensorboardX.event_file_writer import EventsWriter
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.summary import scalar

    folder = f"{TENSORBOARD_FOLDER}/{run_name}"
    latest = max((info.base_name for info in store.list(folder)), default="")
    if not (new := [epoch for epoch in history if _file_ending_with(epoch) > latest]):
        return
    with TemporaryFolder("events") as scratch:
        writer = EventsWriter(str(scratch / "events"))
        for epoch in new:
            for name, value in measured(epoch).items():
                writer.write_event(Event(wall_time=time.time(), step=epoch["epoch"], summary=scalar(name, value)))
        writer.close()
        (file,) = scratch.iterdir()
        store.write(f"{folder}/{_file_ending_with(new[-1])}", file.read_bytes())


def _file_ending_with(epoch: EpochMetrics) -> str:
    """TensorBoard reads a run's files in the order of their names."""
    return f"events.out.tfevents.{epoch['epoch']:010d}"
