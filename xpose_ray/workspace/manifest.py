"""What a workspace says about itself."""

import json
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from xpose_ray.errors import SetupError
from xpose_ray.workspace import migrations

FORMAT_VERSION = 1
NOT_REMEMBERED = {"imports", "run"}


class Tower(BaseModel):
    """One set of vectors: a model applied to texts or to images."""

    encoder: str
    modality: str
    space: str
    """Two towers' vectors can be compared by cosine only when this is equal."""
    unit_length: bool


class FinishedBuild(BaseModel):
    """The workspace as it stood when a build had given every unit an outcome."""

    run_id: str
    outcomes: int
    plans: int
    """How many rows were stored."""
    has_retries: bool
    tally: dict[str, list[tuple[str, str | None, int]]]
    """Each stage's statuses, reasons and units, as a build that does nothing reports them."""


class Manifest(BaseModel):
    # Fields that a later release added survive a rewrite by this one.
    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True, serialize_by_alias=True)

    format_version: int = FORMAT_VERSION
    runs: int = 0
    """How many runs have written here. It orders commits without trusting any clock."""
    classes: list[str] = []
    misleading: list[str] = []
    """The classes that mean "misleading"."""
    settings: dict[str, Any] | None = None
    """The settings of the last build."""
    recipes: dict[str, str] = {}
    """Each stage's current recipe."""
    plan_digests: dict[str, str] = Field(default={}, alias="bases")
    """Per stage, a digest of every setting that decides its units, those of earlier stages included."""
    towers: dict[str, Tower] = {}
    """Every set of vectors, by recipe."""
    imported_towers: dict[str, Tower] = {}
    """The `text` and `image` vectors that came with a data set."""
    revisions: dict[str, str] = {}
    """The commit at which each hub model was first used, so that a new upload does not redo finished work."""
    credibility_lists: dict[str, str] = {}
    """The blob that holds each list's entries, by the path that the settings give."""
    finished_builds: dict[str, FinishedBuild] = Field(default={}, alias="settled")
    """By a digest of the build's settings. Without it, a build only takes longer to find what is missing."""
    library_changed_since: str | None = None
    """The first run whose additions to the library have not yet marked any post as out of date."""
    library_removals: int = 0
    last_removal: str | None = None
    """A digest of what it named."""
    new_defaults: list[str] = Field(default=[], exclude=True)
    """The settings that were changed as an earlier release's manifest was read, until that is written down."""

    @field_validator("settings")
    @classmethod
    def _only_what_a_build_remembers(cls, settings: dict[str, Any] | None) -> dict[str, Any] | None:
        """Or a stranger's workspace could choose the cluster, and say that it is trusted."""
        return settings and {name: section for name, section in settings.items() if name not in NOT_REMEMBERED}


def read_versioned(data: bytes, name: str, newest: int) -> dict[str, Any]:
    """Raises SetupError for JSON whose `format_version` is of a later release."""
    fields: dict[str, Any] = json.loads(data)
    if (version := fields["format_version"]) > newest:
        raise SetupError(
            f"{name} has format version {version}, and this release reads up to {newest}. Upgrade xpose-ray."
        )
    return fields


def parse_manifest(data: bytes, location: str) -> Manifest:
    try:
        fields = read_versioned(data, location, FORMAT_VERSION)
        settings, new_defaults = migrations.of_workspace(fields.get("settings"))
        return Manifest.model_validate(fields | {"settings": settings, "new_defaults": new_defaults})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise SetupError(f"{location}/manifest.json is not a workspace's manifest: {error}") from error
