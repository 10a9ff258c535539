"""What a detector can be given. Apart from the models, so that it can be read without torch."""

from collections.abc import Sized
from dataclasses import KW_ONLY, dataclass
from typing import Generic, Literal, NamedTuple, TypeVar, get_args

import pyarrow as pa

from xpose_ray.encoders.settings import ClipModel, ImageModel, TextModel

Array = TypeVar("Array", bound=Sized)
# The cues that come with each evidence item. A saved model picks its own by name, so more can follow.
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
# The id of the only word of an empty text, and of an unknown user.
NOTHING = 0
COUNTS = ("replies", "hashtags", "mentions", "links")


class Widths(NamedTuple):
    """The lengths of the vectors of a post's text, of its image and of an evidence item."""

    text: int
    image: int
    evidence: int


@dataclass(frozen=True, eq=False)
class PostVectors(Generic[Array]):
    """N posts and E evidence items, in float32. Dt, Di and De are the text, image and evidence widths."""

    text: Array
    """[N, Dt]."""
    image: Array
    """[N, Di], zeros where there is none."""
    has_image: Array
    """bool [N]."""
    text_query: Array
    """[N, De]: the post's text in the evidence's space."""
    image_query: Array
    """[N, De]: the post's image where it is in the evidence's space, and otherwise `text_query`."""
    text_image_cosine: Array
    """[N], 0 where there is no image or the two share no space."""
    evidence: Array
    """[E, De]."""
    cues: Array
    """[E, len(CUES)]: what a fact-checker would note about each item and its post."""
    labels: Array
    """int64 [N], -1 for an unlabelled post. A detector reads them only in its loss."""
    _: KW_ONLY
    visual: Array | None = None
    """[N, V, Di]: the images that each post's text found; zeros pad. None where there is no visual evidence."""
    visual_comparable_with_texts: bool = False
    """Whether those are in the evidence's space."""
    content: pa.Table | None = None
    """A row for each post, with the columns that a detector's `Reads` ask for."""

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class Reads:
    """In place of evidence. Frozen encoders give `Batch.text` and `Batch.image`; all else is in `Batch.content`."""

    text: TextModel | ClipModel | None = None
    image: ImageModel | ClipModel | None = None
    fine_tune: bool = False
    """Whether it runs those encoders itself, on the columns `text` and `image` (a JPEG, or null)."""
    words: bool = False
    """Whether it takes the columns of a thread, whose first node is the post: `words`, `parents`, `depths` and `users`,
    each with an entry for every node, and the post's `counts`."""
    replies: bool = False
    """Whether that thread has the replies. If not, it is a tree of one."""
    needs: Literal["text", "image"] | None = None
    """What a post must have for it to say anything."""
