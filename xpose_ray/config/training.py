"""How a detector is trained. The defaults are the protocol in section 5 of the TRENT paper."""

from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from xpose_ray.settings import Section


class TrainSettings(Section):
    """One training run."""

    learning_rate: PositiveFloat = 1e-4
    """Adam's learning rate."""
    batch_size: PositiveInt = 512
    """Posts in each step, over all workers."""
    epochs: PositiveInt = 50
    """The most passes over the training posts."""
    patience: PositiveInt = 10
    """Training stops after this many epochs without a better macro-F1 on validation."""
    seed: NonNegativeInt = 0
    """Fixes the first weights, the order of posts and dropout."""
    precision: Literal["fp32", "bf16"] = "fp32"
    """The precision of matrix products in training; weights and validation are always float32."""
    balance_classes: bool = False
    """Whether each class weighs the same in the loss, which suits macro-F1 when one class is much the larger."""
    workers: PositiveInt = 1
    """Processes that share each batch."""
    cpus_per_worker: PositiveFloat | None = None
    """CPUs for each worker; null means a share of those that the cluster has."""
    gpus_per_worker: NonNegativeFloat = 0
    """GPUs for each worker; a fraction shares a card."""
    in_memory_limit_gib: PositiveFloat = 4
    """Training vectors beyond this size are streamed instead of held in memory."""
    max_failures: NonNegativeInt = 2
    """How many times a run restarts from its last checkpoint after a worker dies."""
