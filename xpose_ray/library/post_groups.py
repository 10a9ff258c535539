import numpy as np
import pyarrow as pa

from xpose_ray.library.photo_groups import photo_groups
from xpose_ray.text.duplicates import joined, text_groups
from xpose_ray.workspace import Workspace


def post_groups(workspace: Workspace, posts: pa.Table) -> np.ndarray:
    """A number for each post, which it shares with those that have nearly its `text`, or one of its photos."""
    texts = [text or "" for text in posts["text"].to_pylist()]
    return joined(text_groups(texts), photo_groups(workspace, posts.drop_columns("text").to_pylist()))
