"""The audit's shortcuts on MediaEval, under a random split and under one by event: macro-F1 over five folds.

Every tweet is predicted once under each split, and the predictions are pooled: one event has two thirds of the tweets,
so a single test fold says little. Nothing is tuned.
"""

import argparse
import json
import tempfile
from collections.abc import Sequence

import numpy as np

import xpose_ray
from xpose_ray.common.images import load_image
from xpose_ray.common.model_pins import ModelPins
from xpose_ray.config import Config, load_config
from xpose_ray.datasets.splits import assign_splits
from xpose_ray.encoders.towers import load_model, resolve_encoder
from xpose_ray.evaluation.audit.audited_set import AuditedSet
from xpose_ray.evaluation.audit.shortcuts import SHORTCUTS, Shortcut, macro_f1, on_image_vectors
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Row

FOLDS = 5
IMAGES_AT_ONCE = 16


def image_encoder_shortcut(workspace: Workspace, config: Config, posts: Sequence[Row]) -> Shortcut:
    """Embeds the few hundred images here, since a build would also embed every tweet."""
    tower = resolve_encoder(config.encoder, ModelPins({})).image
    assert tower.model
    model, blobs = load_model(tower.model), sorted({blob for post in posts for blob in post["images"]})
    vector_of: dict[str, np.ndarray] = {}
    for start in range(0, len(blobs), IMAGES_AT_ONCE):
        batch = blobs[start : start + IMAGES_AT_ONCE]
        pixels = [model.preprocess(load_image(workspace.read_blob(blob))) for blob in batch]
        vector_of.update(zip(batch, tower.embed(model, pixels), strict=True))
    no_image = [np.zeros_like(vector_of[blobs[0]])]
    vectors = [np.mean([vector_of[blob] for blob in post["images"]] or no_image, axis=0) for post in posts]
    return on_image_vectors(np.stack(vectors), tower.name)


def cross_validate(workspace: Workspace) -> dict[str, dict[str, Row]]:
    config = load_config("cpu", {"encoder.kind": "pair"})
    audited = AuditedSet(workspace, config)
    posts = audited.posts
    classes, labels = np.unique([post["label"] for post in posts], return_inverse=True)
    shortcuts = [
        SHORTCUTS[name](audited, posts) for name in ("majority", "text_alone", "image_alone", "metadata_alone")
    ]
    shortcuts.append(image_encoder_shortcut(workspace, config, posts))

    results: dict[str, dict[str, Row]] = {}
    for method in ("random", "grouped"):
        predicted = np.full((len(shortcuts), len(posts)), -1)
        for fold in range(FOLDS):
            settings = config.data.model_copy(update={"split": method, "test_share": 1 / FOLDS, "fold": fold})
            splits = assign_splits(posts, settings)
            tested = np.array([splits[post["post_id"]] == "test" for post in posts])
            # An event larger than a fold leaves its neighbours empty. With nothing to choose, validation is fitted on.
            for own, shortcut in zip(predicted, shortcuts, strict=True) if tested.any() else ():
                own[tested] = shortcut.predict(labels, np.flatnonzero(~tested), np.flatnonzero(tested))
            print(f"{method} fold {fold}: {tested.sum():,} tweets", flush=True)
        results[method] = {
            shortcut.description: macro_f1(labels, own, len(classes))
            for shortcut, own in zip(shortcuts, predicted, strict=True)
        }
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default="../shared/data/mediaeval")
    parser.add_argument("-w", "--workspace", help="keeps the imported tweets")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        location = arguments.workspace or scratch
        xpose_ray.import_data("mediaeval", arguments.data, location)
        print(json.dumps(cross_validate(open_workspace(location))))


if __name__ == "__main__":
    main()
