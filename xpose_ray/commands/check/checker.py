"""`check`, as `xpose serve` calls it for each batch of posts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from xpose_ray.commands.check.inputs import Asked
from xpose_ray.commands.check.request import prepare
from xpose_ray.commands.check.run import check
from xpose_ray.common.progress import OnProgress, Progress
from xpose_ray.config import load_config
from xpose_ray.config.loading import Overrides
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.sources.files import is_url
from xpose_ray.sources.post_rows import Post
from xpose_ray.training.models import ZERO_SHOT, open_model
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Row

# Long enough for an import of a few pages. A client should not be kept waiting for a build.
WAIT_FOR_WRITER_S = 3


class WarmChecker:
    def __init__(
        self, location: str | Path, model: str | Path | None, source: str | Path | None, overrides: Overrides
    ) -> None:
        """Refuses wrong settings now, and not at the first request."""
        self._request = model, source, overrides
        remembered = open_workspace(location).manifest.settings if Workspace.exists(location) else None
        config = load_config(source, overrides, remembered)
        self._location, self._imports = location, config.imports
        self.workspace = open_workspace(location, create=True)
        if model and model != ZERO_SHOT:
            open_model(self.workspace, model, config)

    def read_rows(self, rows: Sequence[Row]) -> list[Post]:
        return Asked.in_rows(rows, self._imports.model_copy(update={"columns": {}})).posts

    def read_file(self, file: Path) -> list[Post]:
        """A reader may have looked for an image on this machine, so where it ended up is not passed on."""
        return [
            replace(
                post,
                image_sources=[s if is_url(s) or s.startswith("data:") else "a file" for s in post.image_sources],
                exported_images={},
            )
            for post in Asked.in_file(file, self._imports).posts
        ]

    def check(self, posts: Sequence[Post], on_progress: OnProgress) -> list[Row]:
        blank = Asked.alone("-", (), None, self._imports)
        asked = replace(blank, posts=list(posts), origin="serve", reads_files=False)
        workspace, asked, model, settings = prepare(self._location, lambda _: asked, *self._request)
        workspace.wait_s = WAIT_FOR_WRITER_S
        return check(workspace, asked, model, settings, Progress(True, on_progress)).posts
