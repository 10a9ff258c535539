"""The sources that a build leaves out, with a copy of each list kept in the workspace."""

import json

from xpose_ray.errors import InputError
from xpose_ray.evidence.credibility import SOCIAL_PLATFORMS, SourceFilter
from xpose_ray.evidence.settings import CredibilitySettings
from xpose_ray.plurals import counted
from xpose_ray.sources.credibility_lists import read_low_credibility
from xpose_ray.sources.files import File
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest


class ExcludedSources:
    def __init__(self, workspace: Workspace, settings: CredibilitySettings, as_built: bool = False) -> None:
        """Reads the lists, and writes nothing. `as_built` takes the workspace's copies, and opens no file."""
        self.enabled = settings.enabled
        if not self.enabled:
            settings = CredibilitySettings(exclude_social=False)
        self._lists = {location: _read_list(workspace, location, as_built) for location in settings.lists}
        sites = sorted({site for listed in self._lists.values() for site in listed})
        self.filter = SourceFilter(settings.exclude_social, sites)
        self.sites = {*sites, *(SOCIAL_PLATFORMS if settings.exclude_social else ())}
        self.digest = digest(self.enabled, settings.exclude_social, sites)
        kinds = ["social platforms"] if settings.exclude_social else []
        kinds += [counted(len(sites), "low-credibility site")] if sites else []
        self.summary = f"without {' and '.join(kinds)}" if kinds else "every source"

    def store_lists(self, workspace: Workspace) -> dict[str, str]:
        """Each list's blob, by its location."""
        return {location: workspace.put_blob(json.dumps(sites).encode()) for location, sites in self._lists.items()}


def _read_list(workspace: Workspace, location: str, as_built: bool) -> list[str]:
    if not as_built:
        try:
            file = File.existing(location)
        except InputError as error:
            # A workspace is whole without its sources.
            if location not in workspace.manifest.credibility_lists:
                raise InputError(f"credibility.lists: {error}") from None
        else:
            return list(read_low_credibility(file))
    copy = workspace.manifest.credibility_lists.get(location)
    return list(json.loads(workspace.read_blob(copy))) if copy else []
