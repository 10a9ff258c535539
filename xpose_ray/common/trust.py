"""Keeps a stored setting from running code, spending money or reaching outside, unless the user has chosen it.

A workspace or a saved model can come from anyone, so nothing in it can vouch for it. What the user gives is noted on
this machine instead, as digests, and a stored setting counts only if it is found there.
"""

import hashlib
import logging
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from xpose_ray.common.plain_text import printable
from xpose_ray.errors import SetupError

Setting = tuple[str, Any]

_REACHES_OUT = re.compile(
    r"\w+\.vlm\.(base_url|api_key_env|trust_remote_code|engine_args\..*)"
    r"|search\.(\w+_providers|\w+\.(base_url|api_key_env|bucket_url|endpoint_url))"
    r"|fetch\.(download_unsaved|allow_private_addresses)"
    r"|spending\.cap_usd|image_origin\.position"
    # These can hold any of the others.
    r"|evaluate\.(judges|ablation_settings)\..*",
    re.DOTALL,
)
# Harmless alone. Beside one of those, they decide whose code runs and what a call counts against the cap.
_QUALIFIES = re.compile(r"\w+\.vlm\.(model|revision|\w+_usd)|search\.\w+\.\w+_usd")
_MAY_BE_A_PATH = re.compile(r"credibility\.lists|image_origin\.trust_list|.*\.(model|weights|architecture)", re.DOTALL)

logger = logging.getLogger(__name__)


def flattened(value: Any, key: str = "") -> Iterator[Setting]:
    """Each plain value under its dotted key. A list's items share one."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from flattened(item, f"{key}.{name}" if key else str(name))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from flattened(item, key)
    else:
        yield key, value


def far_reaching(settings: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[Setting, str]:
    """Each with the digest under which it is noted: a path's own, or that of all such settings in its section."""
    usual, found = set(flattened(defaults)), {}
    sections = defaultdict(list)
    for key, value in flattened(settings):
        if (key, value) in usual:
            continue
        if _REACHES_OUT.fullmatch(key) or _QUALIFIES.fullmatch(key):
            sections[key.partition(".")[0]].append((key, value))
        if _MAY_BE_A_PATH.fullmatch(key) and (place := _place(key, str(value))):
            found[key, value] = fingerprint(place)
    for together in sections.values():
        runs_code = any(key.endswith(".trust_remote_code") for key, _ in together)
        if reaching := [setting for setting in together if _REACHES_OUT.fullmatch(setting[0])]:
            # The user may have chosen a provider or remote code, and a stranger its price or its repository.
            counts = ("_usd", ".model", ".revision") if runs_code else ("_usd",)
            reaching += [setting for setting in together if setting[0].endswith(counts)]
            found |= dict.fromkeys(reaching, fingerprint(*sorted(map(repr, together))))
    return found


def _place(key: str, name: str) -> str | None:
    """None for a name on the hub, and for a path at which this machine has nothing."""
    # open_clip takes `hf-hub:` and `local-dir:` for an architecture, whose config can then ask for remote code.
    if "://" in name or (key.endswith(".architecture") and ":" in name):
        return name
    path = os.path.expanduser(name)  # noqa: PTH111 - pathlib raises for an unknown user, and for a name that is too long
    return os.path.realpath(path) if os.path.exists(path) else None  # noqa: PTH110


def refuse_unnoted(used: Mapping[Setting, str], stored: Mapping[Setting, str], given: Collection[str], of: str) -> None:
    """`used` is `stored` with the user's changes to the keys in `given`, so a note of either will do."""
    unnoted = [
        f"  {printable(key)} = {value!r:.200}"
        for (key, value), digest in used.items()
        if key not in given and not is_noted(digest) and not is_noted(stored.get((key, value), digest))
    ]
    if unnoted:
        lines = "\n".join(unnoted)
        raise SetupError(
            f"{of} holds settings that run code, spend money or reach outside it, and you have not given them on this "
            f"machine:\n{lines}\nNothing was done. If you trust them, add --set run.trust_stored_settings=true once. "
            "If not, give your own by --config or --set."
        )


def fingerprint(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def is_noted(digest: str) -> bool:
    return (_notes() / digest).exists()


def note(digests: Iterable[str]) -> None:
    try:
        for digest in set(digests):
            _notes().mkdir(parents=True, exist_ok=True)
            (_notes() / digest).touch()
    except OSError as error:
        logger.warning("Could not note that you trust these settings, so give them again next time: %s", error)


def _notes() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "xpose-ray", "trusted")
