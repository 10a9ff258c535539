"""Reads a key from the environment, and keeps it out of everything that is stored or shown."""

import os
import re
from functools import cache

from xpose_ray.errors import SetupError

REDACTED = "REDACTED"
# A shorter one could not be told from an ordinary word in a reply.
MIN_KEY_CHARS = 8
# What makes a presigned URL work, also where it is quoted inside another URL.
_SIGNATURE = r"X-Amz-(?:Signature|Credential|Security-Token)(?:=|%(?:25)*3D)[\w%/+=.-]+"
_IN_AN_ADDRESS = re.compile(
    r"(?<=://)[^/?#]*@|(?<=[?&])((?:[\w-]*(?:token|secret|password|signature|credential|api[-_]?key)|key|sig|auth)=)[^&#]*",
    re.IGNORECASE,
)


def read_key(variable: str | None, setting: str, min_chars: int = MIN_KEY_CHARS) -> str:
    """`setting` is the one that names the `variable`."""
    if variable is None:
        return ""
    key = os.environ.get(variable, "").strip()
    # Not named in full unless it looks like a name: someone may have pasted a key there.
    name = variable if "_" in variable else "The variable"
    if not key:
        raise SetupError(f"{name}, which {setting} names, is not set. Export it here and on every node of a cluster.")
    if len(key) < min_chars or not re.fullmatch("[!-~]+", key):
        raise SetupError(f"{name}, which {setting} names, is too short or has stray characters. Set it again.")
    return key


def redact(text: str, key: str) -> str:
    """Services echo the key in errors and links, as it is or escaped for a URL or for JSON."""
    return _secrets(key).sub(REDACTED, text)


def without_secrets(url: str) -> str:
    """For an address that a user gave, before it is stored or shown."""
    return _IN_AN_ADDRESS.sub(lambda found: found[1] + REDACTED if found[1] else "", url)


@cache
def _secrets(key: str) -> re.Pattern[str]:
    spelled = "".join(rf"(?:\\?{re.escape(c)}|%(?:25)*{ord(c):02x}|\\u{ord(c):04x})" for c in key)
    return re.compile(f"{spelled}|{_SIGNATURE}" if len(key) >= MIN_KEY_CHARS else _SIGNATURE, re.IGNORECASE)
