"""The names of the cues that come with each evidence item. A saved model picks its own by name, so more can follow."""

from typing import Literal, get_args

Cue = Literal[
    "post_covered",
    "item_covered",
    "phrases_shared",
    "names_found",
    "names_new",
    "year_agrees",
    "year_conflicts",
    "number_agrees",
    "number_conflicts",
    "doubt",
    "question",
    "institutional",
    "age",
    "supports",
    "refutes",
    "image_words_found",
    "decides_supported",
    "decides_refuted",
]

CUES: tuple[Cue, ...] = get_args(Cue)
# Whether the quote takes a side that the post's finding has. `signals` sums these up.
OF_THE_FINDING: tuple[Cue, ...] = ("decides_supported", "decides_refuted")
