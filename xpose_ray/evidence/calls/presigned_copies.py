"""Keeps track of the images that are in the user's bucket for the length of a call."""

import re
import uuid
from functools import cached_property

from xpose_ray.evidence.calls.image_access import Presigner
from xpose_ray.evidence.search.settings import PresignSettings
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.store import Store

_COPY_NAME = re.compile("xpose-[0-9a-f]{32}")


class PresignedCopies:
    """The workspace has a note of each copy while it may exist, so a later run can delete those of a killed one."""

    def __init__(self, settings: PresignSettings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._notes = _notes_folder(settings)

    @cached_property
    def _presigner(self) -> Presigner:
        return Presigner(self._settings)

    def add(self, jpeg: bytes) -> tuple[str, str]:
        """The copy's name and URL. Each call has its own copy, so deleting one never takes an image from another."""
        name = f"xpose-{uuid.uuid4().hex}"
        self._store.write(f"{self._notes}/{name}", b"")
        return name, self._presigner.url(name, jpeg)

    def delete(self, name: str) -> None:
        self._presigner.delete(name)
        self._store.delete(f"{self._notes}/{name}")


def delete_leftover_copies(settings: PresignSettings, store: Store) -> None:
    """Only for the holder of the workspace's lease, while it has no call in flight."""
    notes = store.list(_notes_folder(settings)) if settings.bucket_url else []
    # A workspace can come from anyone, so a note must not be able to name any other object.
    if names := [note.base_name for note in notes if _COPY_NAME.fullmatch(note.base_name)]:
        copies = PresignedCopies(settings, store)
        for name in names:
            copies.delete(name)


def _notes_folder(settings: PresignSettings) -> str:
    return f"presigned/{digest(settings.endpoint_url, str(settings.bucket_url).rstrip('/'))}"
