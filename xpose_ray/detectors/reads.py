"""What a detector that takes no evidence reads instead. Apart from the models, so that it can be read without torch."""

from dataclasses import dataclass
from typing import Literal

from xpose_ray.encoders.settings import ClipModel, ImageModel, TextModel

# The id of the only word of an empty text, and of an unknown user.
NOTHING = 0
COUNTS = ("replies", "hashtags", "mentions", "links")


@dataclass(frozen=True)
class Reads:
    """A frozen encoder's vectors come as `Batch.text` and `Batch.image`. All else is a column of `Batch.content`."""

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
