"""The sizes of a detector's inputs. Apart from the models, so that it can be read without torch."""

from typing import NamedTuple


class Widths(NamedTuple):
    """The lengths of the vectors of a post's text, of its image and of an evidence item."""

    text: int
    image: int
    evidence: int
