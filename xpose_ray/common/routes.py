"""The two ways in which evidence is found: by a post's text, and by its image."""

from typing import Literal, get_args

Route = Literal["text", "image"]

# Also the order of the route axis in every array.
ROUTES: tuple[Route, ...] = get_args(Route)
