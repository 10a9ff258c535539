"""The sources that a build leaves out: social platforms, and the sites on the user's lists."""

from collections.abc import Mapping

from xpose_ray.common.plain_text import counted
from xpose_ray.web.credibility import SOCIAL_PLATFORMS, SourceFilter
from xpose_ray.web.settings import CredibilitySettings
from xpose_ray.workspace.keys import digest


class ExcludedSources:
    def __init__(self, settings: CredibilitySettings, lists: Mapping[str, list[str]]) -> None:
        """`lists` has the sites of each of the settings' lists."""
        self.enabled, self.lists = settings.enabled, lists
        if not self.enabled:
            settings = CredibilitySettings(exclude_social=False)
        sites = sorted({site for listed in lists.values() for site in listed})
        self.filter = SourceFilter(settings.exclude_social, sites)
        self.sites = {*sites, *(SOCIAL_PLATFORMS if settings.exclude_social else ())}
        self.digest = digest(self.enabled, settings.exclude_social, sites)
        kinds = ["social platforms"] if settings.exclude_social else []
        kinds += [counted(len(sites), "low-credibility site")] if sites else []
        self.summary = f"without {' and '.join(kinds)}" if kinds else "every source"

    def reason(self, url: str | None, is_brought: bool) -> str | None:
        """Why a page gives no quote. One that the user brought for its post may be from a social platform."""
        reason = self.filter.reason(url)
        return None if is_brought and reason == "social_platform" else reason
