"""trent-plus's ablation on VERITE with the default preset, scored on inner folds.

Within each fold of `benchmarks.verite`, the training articles are split in five again. A model trains on four parts,
takes its epoch from the fold's validation posts, and is scored on the fifth. The scores are pooled over the folds, so
although no fold reads its own test posts, nearly every row counts in another fold.
"""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any, get_args

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

from benchmarks.held_out import trained_chances
from benchmarks.verite_default import BY_ARTICLE, built_by_default
from benchmarks.verite_folds import FOLDS, folds, parser, rounded
from xpose_ray.config import load_config
from xpose_ray.config.loading import with_overrides
from xpose_ray.detectors.trent_plus import Input
from xpose_ray.training.metrics import scores

INPUTS = get_args(Input)
VARIANTS: dict[str, dict[str, Any]] = {
    "whole": {},
    **{f"no_{left_out}": {"inputs": [name for name in INPUTS if name != left_out]} for left_out in INPUTS},
    "one_expert": {"two_experts": False},
    "no_l2": {"l2": 0},
}


def main() -> None:
    config, arguments = load_config("cpu", BY_ARTICLE), parser(__doc__).parse_args()
    variants = {name: with_overrides(config, {"detector.trent_plus": own}) for name, own in VARIANTS.items()}
    labels: list[int] = []
    chances: dict[str, list[float]] = defaultdict(list)
    with built_by_default(Path(arguments.data), arguments.workspace) as workspace:
        for posts in folds(workspace, config):
            examples, validation = (posts.examples(posts.rows[name]) for name in ("train", "validation"))
            articles = [posts.posts[row]["group_id"] for row in posts.rows["train"]]
            for train, held_out in GroupKFold(FOLDS).split(articles, groups=articles):
                labels += examples.labels[held_out].tolist()
                splits = examples.take(train), validation, examples.take(held_out)
                for name, variant in variants.items():
                    chances[name] += trained_chances(*splits, variant)[:, 1].tolist()
    result = {
        name: {
            "macro_f1": rounded(scores(labels, np.array(own) > 0.5, 2)["macro_f1"], 1),
            "auc": rounded(100 * roc_auc_score(labels, own), 1),
        }
        for name, own in chances.items()
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
