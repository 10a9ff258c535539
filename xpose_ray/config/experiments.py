"""Which data a detector sees, how it is trained, what a sweep tries, and what an evaluation reports."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from xpose_ray.evidence.texts import EvidenceForm
from xpose_ray.settings import Section, Several

Condition = Literal["configured", "past_only", "chronological", "random", "grouped"]


class DataSettings(EvidenceForm):
    """The posts and evidence that a detector is given. People always see all of the evidence."""

    classes: Literal["all", "binary"] = "all"
    """`binary` merges the classes into misleading and not."""
    split: Literal["auto", "given", "random", "chronological", "grouped"] = "auto"
    """`auto` uses the posts' own split if they have one. Otherwise it makes one that keeps each group on one side."""
    split_seed: NonNegativeInt = 0
    """Seeds the random and grouped splits."""
    group_by: str = "group_id"
    """The column, ours or the user's, whose equal values a grouped split keeps on one side."""
    group_duplicates: bool = True
    """Whether the `auto` and `grouped` splits also keep near-duplicate texts and images on one side."""
    conflicting_labels: Literal["keep", "drop"] = "drop"
    """What becomes of a post that occurs under two labels."""
    reviews: bool = False
    """Whether the verdicts given in `xpose review` are labels, in place of any that those posts came with."""
    validation_share: float = Field(default=0.1, gt=0, lt=0.5)
    """The share of the posts that a made split gives to validation."""
    test_share: float = Field(default=0.1, ge=0, le=0.5)
    """The share of the posts that a made split gives to test."""
    fold: NonNegativeInt = 0
    """Which slice of that size is the test set; with a share of 0.2, folds 0 to 4 cover every post once."""
    min_train_helpfulness: float = Field(default=0, ge=0, le=100)
    """Training posts below this helpfulness are left out."""
    images: Literal["mean", "first"] = "mean"
    """How a post's several images become one vector."""
    past_only: bool = False
    """Whether to keep only pages known to be from an earlier UTC day than the post."""
    same_day_is_past: bool = False
    """Whether a page of the post's own day counts as earlier, as in the paper."""
    use_modified_date: bool | None = None
    """Whether a page counts as being as late as its last edit; null means that it does under `past_only`."""
    later_pages: bool = False
    """Whether a detector reads pages known to be from a later UTC day than the post."""
    fact_checks: bool = False
    """Whether a detector reads fact-check pages, which can give the label away."""
    copies: bool = False
    """Whether a detector reads an excerpt that only repeats the post."""
    other_languages: bool = True
    """Whether a page whose title is in another language than the post counts as evidence."""
    replies_within_minutes: NonNegativeFloat | None = None
    """Only replies known to be from this soon after their post are read; null reads them all."""
    max_replies: NonNegativeInt = 500
    """The most replies read of each post, earliest first."""


class TrainSettings(Section):
    """One training run. The defaults are the protocol in section 5 of the TRENT paper."""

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


class TuneSettings(Section):
    """A sweep. The winner is chosen on validation."""

    space: dict[str, Any] = Field(
        default_factory=lambda: {"detector": {"m": [1, 3, 5, 10]}, "train": {"learning_rate": [1e-4, 5e-5]}}
    )
    """For any `detector` or `train` setting: a list of values, a range `{low, high, log}`, or null to leave it be."""
    samples: PositiveInt = 8
    """How many draws from the ranges each combination of listed values gets."""
    stop_poor_trials: bool = False
    """Whether trials that trail the others are stopped early (ASHA)."""
    grace_epochs: PositiveInt = 5
    """Epochs that every trial gets before it can be stopped."""
    cpus_per_trial: PositiveFloat = 1
    """CPUs that each trial needs."""
    gpus_per_trial: NonNegativeFloat = 0
    """GPUs that each trial needs; a fraction shares a card."""


class EvaluateSettings(Section):
    """What `evaluate` trains and reports."""

    conditions: Several[Condition] = Field(default=("configured", "past_only", "chronological"), min_length=1)
    """The table's rows: `data` as it is; past-only; a chronological split, past-only too; a random or grouped split."""
    seeds: Several[NonNegativeInt] = Field(default=(0, 1, 2), min_length=1)
    """Scores are means over these. The sweep uses the first."""
    sweep: bool = True
    """Whether each row gets the sweep of `tune`, as in the paper, or uses the settings as they are."""
    helpfulness_thresholds: Several[int] = (10, 20, 30, 40, 50, 60, 70, 80, 90)
    """Test subsets by least helpfulness, where the posts have one."""
    m_values: Several[NonNegativeInt] = tuple(range(11))
    """The amounts of evidence in the second plot."""
    reply_minutes: Several[NonNegativeInt] = (0, 10, 30, 60, 240, 720, 1440)
    """A detector that reads replies is also scored with only those of the first so many minutes."""
    detectors: Several[str] = ()
    """Those that `--compare` sets against TRENT; none means all but MR2's. If none reads evidence, the first takes
    TRENT's place."""
    judges: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Zero-shot rows for `--compare`: for each row's name, how its settings differ from `judge`'s."""
    ablation_settings: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Further settings for an ablation, by its name, such as a smaller model."""
