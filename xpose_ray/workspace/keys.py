"""Digests that name work and content. Stored workspaces depend on these staying as they are."""

import hashlib
import json


def digest(*parts: object) -> str:
    """128 bits of SHA-256 over the parts as canonical JSON."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:32]


def content_id(content: str | bytes) -> str:
    """The SHA-256 of a blob, or of a text as UTF-8, which SQL's `sha256()` also gives."""
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def page_id(url: str | None, title: str, text: str) -> str:
    return digest(url, title, text)
