"""What an answer to /robots.txt means (RFC 9309, section 2.3)."""

import re
import zlib
from dataclasses import dataclass

from protego import Protego
from yarl import URL

from xpose_ray.errors import ItemError
from xpose_ray.web.download import PRODUCT_TOKEN, Download, Wanted

MAX_ROBOTS_REDIRECTS = 5
ROBOTS_BODY = Wanted(512 * 1024, truncate=True)
# Protego takes a group for `xpose` to be ours, where the RFC matches only the whole name.
_STARTS = "|".join(re.escape(PRODUCT_TOKEN[:end]) for end in range(1, len(PRODUCT_TOKEN)))
_PART_OF_OUR_NAME = re.compile(rf"^(\s*user-?agent\s*:\s*)(?:{_STARTS})(?=\s|#|$)", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class RobotsFile:
    """Compressed, since one process keeps every host's."""

    packed: bytes = zlib.compress(b"")
    error: ItemError | None = None
    """Why nothing may be fetched."""

    @classmethod
    def of(cls, answer: Download) -> "RobotsFile":
        error = answer.error
        if error is None:
            return cls(zlib.compress(answer.body))
        if error.reason == "host_deferred" or not (error.retryable or answer.status):
            return cls(error=error)
        if error.retryable:
            return cls(error=ItemError("robots_unreachable", str(error), retryable=True))
        # A 4xx, or redirects that lead nowhere: the file is "unavailable", and everything is allowed.
        return cls()


class Rules:
    def __init__(self, file: RobotsFile) -> None:
        self._error = file.error
        text = zlib.decompress(file.packed).decode("utf-8-sig", "replace")
        self._parsed = Protego.parse(_PART_OF_OUR_NAME.sub(r"\1another", text))
        self.crawl_delay_s = self._parsed.crawl_delay(PRODUCT_TOKEN) or 0

    def refusal(self, url: URL) -> ItemError | None:
        if self._error or self._parsed.can_fetch(str(url), PRODUCT_TOKEN):
            return self._error
        return ItemError("robots_disallowed")
