"""How a source is named, linked and rated."""

import json
import re
from pathlib import PureWindowsPath

from xpose_ray.web.credibility import SourceFilter, host_and_path
from xpose_ray.workspace import Workspace


def web_link(source: str | None) -> str | None:
    """The address, if it is one that is safe to offer as a link."""
    # A browser reads a backslash as a slash and Python does not, so the two would name different hosts.
    is_web = source and re.fullmatch(r"(?i)https?://[^\x00-\x1f\\]+", source) and host_and_path(source)[0]
    return source if is_web else None


def source_name(source: str | None) -> str:
    """A site in ASCII, which a look-alike cannot imitate; or a file's name, without the folders of someone's disk."""
    if not source:
        return "unknown source"
    return host_and_path(source)[0] if web_link(source) else PureWindowsPath(source).name


class Credibility:
    """Uses the workspace's own copies of the lists, and names a listed site even where the build admitted it."""

    def __init__(self, workspace: Workspace) -> None:
        manifest = workspace.manifest
        named = (manifest.settings or {}).get("credibility", {}).get("lists", ())
        blobs = [blob for location, blob in manifest.credibility_lists.items() if location in named]
        self._filter = SourceFilter(True, [site for blob in blobs for site in json.loads(workspace.read_blob(blob))])

    def of(self, source: str | None, is_fact_check: bool | None) -> str:
        """`social_platform`, `low_credibility`, `fact_check` or `unrated`. No list says that a site is credible."""
        return self._filter.reason(web_link(source)) or ("fact_check" if is_fact_check else "unrated")
