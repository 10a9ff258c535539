"""The sources that a build leaves out, with a copy of each list kept in the workspace."""

import json

from xpose_ray.errors import InputError
from xpose_ray.evidence.credibility import SOCIAL_PLATFORMS, SourceFilter
from xpose_ray.evidence.settings import CredibilitySettings
from xpose_ray.sources.credibility_lists import read_low_credibility
from xpose_ray.sources.files import File
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest


class ExcludedSources:
    def __init__(self, workspace: Workspace, settings: CredibilitySettings) -> None:
        self.enabled = settings.enabled
        if not self.enabled:
            settings = CredibilitySettings(exclude_social=False)
        self.blobs = {location: _stored_list(workspace, location) for location in settings.lists}
        sites = sorted({site for blob in self.blobs.values() for site in json.loads(workspace.read_blob(blob))})
        self.filter = SourceFilter(settings.exclude_social, sites)
        self.sites = {*sites, *(SOCIAL_PLATFORMS if settings.exclude_social else ())}
        self.digest = digest(self.enabled, settings.exclude_social, sites)
        kinds = ["social platforms"] * settings.exclude_social + [f"{len(sites):,} low-credibility sites"] * bool(sites)
        self.summary = f"without {' and '.join(kinds)}" if kinds else "every source"


def _stored_list(workspace: Workspace, location: str) -> str:
    try:
        file = File.existing(location)
    except InputError as error:
        # A workspace is whole without its sources.
        if location in workspace.manifest.credibility_lists:
            return workspace.manifest.credibility_lists[location]
        raise InputError(f"credibility.lists: {error}") from None
    return workspace.put_blob(json.dumps(read_low_credibility(file)).encode())
