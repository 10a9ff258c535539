"""The entailment judge on all of VERITE, beside always giving the same answer."""

import json
from contextlib import ExitStack

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.verite_folds import CONFIG, built, parser, rounded
from xpose_ray.commands.runners import runner_for
from xpose_ray.common.progress import Progress
from xpose_ray.config import load_config
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.evaluation.scoring import groups_of, summarise
from xpose_ray.judging.zero_shot import assess_zero_shot


def main() -> None:
    with built(parser(__doc__).parse_args()) as workspace, ExitStack() as cleanup:
        config = load_config(CONFIG, {"judge.kind": "entailment"})
        posts = PostSet(workspace, config)
        rows = range(len(posts.posts))
        _, judged = assess_zero_shot(posts, rows, config.judge, runner_for(len(rows), config.run, cleanup), Progress())
    probability = np.array([each.probabilities[1] if each.probabilities else 0.5 for each in judged])
    answers = {"entailment": probability > 0.5, "always_misleading": np.ones(len(probability), bool)}
    result = {"rows": len(probability), "entailment_auc": rounded(roc_auc_score(posts.labels, probability), 3)}
    for name, given in answers.items():
        scores = summarise(posts.labels, given[None], 2, groups_of(posts, rows))
        for score in ("accuracy", "macro_f1"):
            result[f"{name}_{score}"] = rounded(scores[score])
            result[f"{name}_{score}_interval"] = rounded(scores["interval"][score])
    print(json.dumps(result))


if __name__ == "__main__":
    main()
