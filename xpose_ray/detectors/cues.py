"""The names of the cues that come with each evidence item."""

CUES: tuple[str, ...] = ("dated",)
