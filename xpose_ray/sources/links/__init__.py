"""Posts, pages and files that a user names by their web address."""

from dataclasses import dataclass

from xpose_ray.sources.post_rows import Post


@dataclass(frozen=True)
class LinkedPost(Post):
    """Its `text` is None until the link has been opened."""

    link: str = ""
