"""How a service gets to see an image: at the post's own URL, as bytes, or at a presigned URL in the user's bucket."""

import io
import ipaddress
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from PIL import Image

from xpose_ray.common.api_keys import REDACTED, without_secrets
from xpose_ray.common.clip_frames import frame_of
from xpose_ray.common.extras import missing_extra
from xpose_ray.common.images import load_image
from xpose_ray.errors import SetupError
from xpose_ray.evidence.search.settings import PresignSettings, SearchSettings
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.store import Store

MAX_SIDE_PX = 1600
LOCAL_SUFFIXES = (".localhost", ".local", ".internal", ".lan", ".home.arpa")

_COPY_NAME = re.compile("xpose-[0-9a-f]{32}")


def can_fetch(service_url: str, source: str) -> bool:
    """Whether `source` is a URL that the service could open, and may be shown. Judged without asking DNS."""
    try:
        parts = urlsplit(source)
    except ValueError:
        return False
    # An address with a token is not for others to see, and does not open once the token is taken out.
    if REDACTED in without_secrets(source):
        return False
    # A frame has only its clip's address, which is not an image's.
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or frame_of(source):
        return False
    return _is_public(parts.hostname) or not _is_public(urlsplit(service_url).hostname or "")


def _is_public(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_global
    except ValueError:
        return "." in host and not host.endswith(LOCAL_SUFFIXES)


def as_jpeg(data: bytes, max_bytes: int) -> bytes:
    """In a format that every service reads, and without the metadata, which can say where a photo was taken."""
    image, side_px = load_image(data, MAX_SIDE_PX), MAX_SIDE_PX
    image.info.clear()
    while True:
        image.thumbnail((side_px, side_px), Image.Resampling.LANCZOS)
        jpeg = io.BytesIO()
        image.save(jpeg, "JPEG", quality=90)
        if jpeg.tell() <= max_bytes:
            return jpeg.getvalue()
        side_px = max(image.size) * 3 // 4


def s3_client(settings: PresignSettings) -> Any:
    try:
        import boto3
        from botocore.config import Config
    except ImportError:
        raise missing_extra("s3", "search.presign needs boto3") from None
    # Newer regions refuse a URL at the global host, and boto3 does not read AWS_REGION.
    config = Config(signature_version="s3v4", s3=None if settings.endpoint_url else {"addressing_style": "virtual"})
    region = settings.region or os.environ.get("AWS_REGION")
    return boto3.Session().client("s3", region, endpoint_url=settings.endpoint_url, config=config)


def refuse_if_all_images_are_local(workspace: Workspace, settings: SearchSettings) -> None:
    query = "FROM (SELECT DISTINCT unnest(image_sources) AS source FROM posts) WHERE source ILIKE 'http%'"
    urls = workspace.query(query)["source"].to_pylist()
    take_bytes = [name for name, provider in settings.offered("image").items() if provider.service.max_image_bytes]
    for provider in settings.live_providers():
        needs_url = provider.kind == "reverse" and provider.name not in take_bytes
        if needs_url and not any(can_fetch(provider.service.address, url) for url in urls):
            raise SetupError(
                f"{provider.name} needs a public URL for each image, and these posts have only local files or private "
                f"addresses. Nothing was spent. Set search.image_providers to one that takes the image itself "
                f"({', '.join(take_bytes)}), import the posts with their images' URLs, or name a bucket of your own "
                "in search.presign.bucket_url."
            )


class PresignedCopies:
    """The workspace has a note of each copy while it may exist, so a later run can delete those of a killed one."""

    def __init__(self, settings: PresignSettings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._notes = f"presigned/{digest(settings.endpoint_url, str(settings.bucket_url).rstrip('/'))}"

    @cached_property
    def _client(self) -> Any:
        return s3_client(self._settings)

    def add(self, jpeg: bytes) -> tuple[str, str]:
        """The copy's name and URL. Each call has its own copy, so deleting one never takes an image from another."""
        name = f"xpose-{uuid.uuid4().hex}"
        self._store.write(f"{self._notes}/{name}", b"")
        with self._object(name, "write to") as (client, place):
            client.put_object(**place, Body=jpeg, ContentType="image/jpeg")
            return name, client.generate_presigned_url("get_object", place, self._settings.expires_s)

    def delete(self, name: str) -> None:
        with self._object(name, "delete the copies of images from") as (client, place):
            client.delete_object(**place)
        self._store.delete(f"{self._notes}/{name}")

    @contextmanager
    def _object(self, name: str, action: str) -> Iterator[tuple[Any, dict[str, str]]]:
        """Gives the client and the copy's place, and turns a fault of the `action` into a SetupError."""
        # The client comes first, since it says what to install.
        client = self._client
        from botocore.exceptions import BotoCoreError, ClientError

        bucket, _, prefix = str(self._settings.bucket_url).removeprefix("s3://").partition("/")
        try:
            yield client, {"Bucket": bucket, "Key": f"{prefix.rstrip('/')}/{name}.jpg".lstrip("/")}
        except (BotoCoreError, ClientError) as error:
            # Only the code, since the message can name the access key.
            cause = error.response["Error"].get("Code") if isinstance(error, ClientError) else type(error).__name__
            raise SetupError(
                f"Cannot {action} {self._settings.bucket_url} ({cause}). Check search.presign and the AWS credentials."
            ) from None

    def delete_leftovers(self) -> None:
        """Only for the holder of the workspace's lease, while it has no call in flight."""
        for note in self._store.list(self._notes) if self._settings.bucket_url else ():
            # A workspace can come from anyone, so a note must not be able to name any other object.
            if _COPY_NAME.fullmatch(note.base_name):
                self.delete(note.base_name)
