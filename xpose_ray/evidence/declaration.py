"""What a stage's folder declares in its `__init__.py`, which every command imports and which must stay light."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from xpose_ray.engine.settings import AllSettings
from xpose_ray.settings import Section
from xpose_ray.workspace.schemas import Table

# The models and pools that a stage will use, each by the name of its setting.
Needs = dict[str, Section]


@dataclass(frozen=True)
class Declaration:
    """If the folder also has a `page.html`, the review page shows it for each post that has rows in its tables."""

    title: str
    """What the review page calls the stage."""
    settings: Mapping[str, type[Section]] = field(default_factory=dict)
    """The sections that it adds to `Config`."""
    tables: Mapping[str, Table] = field(default_factory=dict)
    is_in_build: Callable[[AllSettings], bool] = lambda settings: True
    needs: Callable[[AllSettings], Needs] = lambda settings: {}
    """What `doctor` tries, beside the pool of any `StageSettings` that is enabled."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The columns that it adds to `check`. Each is SQL that gives `post_id` and one value, at most once a post."""
    finds_evidence: bool = False
    """Whether the post's page lists its empty and skipped units as dropped evidence. Failures are always listed."""
