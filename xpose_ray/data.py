"""The build's stages as functions from a Ray dataset to a Ray dataset. They need no workspace.

Each keeps the dataset's rows and columns, and adds its own and `error`, which says why a row has no result. `config` is
a preset or file, and `overrides` are settings by their dotted keys.
"""

from collections.abc import Sequence

from xpose_ray.api import Location, _open, _several
from xpose_ray.config import Config
from xpose_ray.config.loading import Overrides, load_config, with_overrides
from xpose_ray.pipelines.mapping import Dataset, read_each, through
from xpose_ray.pipelines.steps.archives import archived_pages, warc_files
from xpose_ray.pipelines.steps.articles import Extract
from xpose_ray.pipelines.steps.stages import Claims, Embed, Excerpts, Fetch
from xpose_ray.workspace.slices import read_slice, slices_of

__all__ = ["claims", "embed", "excerpts", "extract", "fetch", "read", "read_warc"]


def read(table: str, workspace: Location | None = None, *, columns: Sequence[str] | None = None) -> Dataset:
    """A table's current rows, which the cluster's workers read side by side."""
    opened, columns = _open(workspace), [columns] if isinstance(columns, str) else columns
    return read_each(slices_of(opened, table), read_slice, opened, table, opened.schema(table, columns))


def read_warc(sources: Location | Sequence[Location]) -> Dataset:
    """The HTML and PDF pages of WARC files, or of folders of them: `url`, `html`, `fetched_at`, `file` and `error`."""
    return read_each(warc_files(_several(sources)), archived_pages)


def fetch(dataset: Dataset, *, url: str = "url", config: Location | None = None, overrides: Overrides = ()) -> Dataset:
    """Downloads each `url` politely. Adds `html`, `final_url`, `status`, `fetched_at` and the columns of `extract`."""
    return through(dataset, Fetch(_settings(config, overrides, "fetch.enabled", "fetch.download_unsaved"), url))


def extract(
    dataset: Dataset, *, html: str = "html", url: str = "url", config: Location | None = None, overrides: Overrides = ()
) -> Dataset:
    """Adds each page's `text`, `title`, `published_at`, `modified_at` and `is_fact_check`. `url` may be absent."""
    return through(dataset, Extract(_settings(config, overrides).fetch, html, url))


def claims(
    dataset: Dataset,
    *,
    post: str = "post",
    image: str = "image",
    config: Location | None = None,
    overrides: Overrides = (),
) -> Dataset:
    """Adds the `claim` that a VLM reads in each post, its context, and search `queries`. `image` may be absent."""
    return through(dataset, Claims(_settings(config, overrides, "claims.enabled"), post, image))


def excerpts(
    dataset: Dataset,
    *,
    post: str = "post",
    text: str = "text",
    image: str = "image",
    config: Location | None = None,
    overrides: Overrides = (),
) -> Dataset:
    """Adds the `excerpt` of each page's `text` that bears on the `post`, and its `spans`. `image` may be absent."""
    return through(dataset, Excerpts(_settings(config, overrides, "excerpts.enabled"), post, text, image))


def embed(
    dataset: Dataset,
    *,
    text: str | None = None,
    image: str | None = None,
    into: str = "embedding",
    config: Location | None = None,
    overrides: Overrides = (),
) -> Dataset:
    """Adds the vector of one column, which is named as `text` or as `image`, as a list of fixed size."""
    return through(dataset, Embed(_settings(config, overrides, "embeddings.enabled"), text, image, into))


def _settings(config: Location | None, overrides: Overrides, *turned_on: str) -> Config:
    """To call a stage is to turn it on."""
    return with_overrides(load_config(config, overrides), dict.fromkeys(turned_on, True))
