"""Posts assessed by a trained model, which is run again without each excerpt to see how much that one matters."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from xpose_ray.assessing.assessment import Assessment, Assessor, distinct, excerpt_id
from xpose_ray.datasets.content_set import inputs_for
from xpose_ray.datasets.examples import Examples
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.training.models import Model
from xpose_ray.workspace.units import Row


def assessor_of(model: Model) -> Assessor:
    card, learnt = model.card, frozenset(model.card["trained_on"].split())
    return Assessor(model.name, card["recipe"], card["classes"], card["misleading"], bool(card["calibration"]), learnt)


def assess(posts: PostSet, rows: Sequence[int], model: Model) -> Iterator[Assessment]:
    if model.reads:
        yield from _assess_content(inputs_for(posts, model.detector_settings), rows, model)
        return
    done = 0
    for examples in model.inputs(posts, rows):
        pool = [item for row in rows[done : done + len(examples)] for item in posts.pooled(row)]
        yield from _assess(examples.seen_by(model.detector_settings), pool, model)
        done += len(examples)


def _assess_content(posts: PostSet, rows: Sequence[int], model: Model) -> Iterator[Assessment]:
    for row, own in zip(rows, model.calibrate(model.probabilities(posts, rows)).tolist(), strict=True):
        yield Assessment(own, [], []) if posts.has_input(row) else Assessment(None, [], [], lacks="nothing_to_read")


def _assess(examples: Examples, pool: Sequence[Row], model: Model) -> Iterator[Assessment]:
    """The slots hold only what the model sees, so no other excerpt moves up when one is taken out."""
    evidence = []
    owners = np.full(examples.slots.shape, -1)
    for post, slots in enumerate(examples.slots):
        items = [pool[slot] for slot in slots[slots >= 0]]
        evidence.append(distinct(items))
        numbers = {excerpt_id(item): number for number, item in enumerate(evidence[-1])}
        owners[post][slots >= 0] = [numbers[excerpt_id(item)] for item in items]

    probabilities = model.calibrate(model.predict(examples))
    whole = model.misleading_share(probabilities)
    falls = np.zeros((len(examples), owners.max(initial=-1) + 1))
    for number in range(falls.shape[1]):
        have_it = (owners == number).any(axis=(1, 2))
        without = replace(examples, slots=np.where(owners == number, -1, examples.slots)).take(have_it)
        falls[have_it, number] = whole[have_it] - model.misleading_share(model.calibrate(model.predict(without)))
    for post, (own, items) in enumerate(zip(probabilities.tolist(), evidence, strict=True)):
        saw_images = examples.visual is not None and bool(examples.visual[post].any())
        yield Assessment(
            own, items, falls[post, : len(items)].tolist(), lacks=None if items or saw_images else "no_evidence"
        )
