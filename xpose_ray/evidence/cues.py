"""What a fact-checker would note on reading an excerpt beside its post."""

from collections.abc import Sequence

from xpose_ray.workspace.units import Row


def cues(post_text: str, items: Sequence[Row]) -> list[list[float]]:
    """For each item, its values in the order of `CUES`."""
    return [[float(item["days_earlier"] is not None)] for item in items]
