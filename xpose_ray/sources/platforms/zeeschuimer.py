"""Zeeschuimer's captures, each of which wraps what a platform's web site received."""

from collections.abc import Iterable

from xpose_ray.sources.files import File
from xpose_ray.sources.platforms import x
from xpose_ray.sources.tabular.nested import dig, objects_at, text_at
from xpose_ray.workspace.units import Row


def posts(value: Row, file: File) -> Iterable[Row] | None:
    """A post that was scrolled past twice gives the same row, so nothing of the capture itself is kept."""
    if not ({"item_id", "source_platform"} <= value.keys() and isinstance(data := value.get("data"), dict)):
        return None
    platform, identity = text_at(value, "source_platform"), {"id": value["item_id"]}
    if platform in ("twitter.com", "x.com") or "legacy" in data:
        return [x.post_of(data) | {"lang": dig(data, "legacy.lang")} | identity]
    if platform in ("instagram.com", "threads.net"):
        images = [
            text_at(each, "image_versions2.candidates.0.url") for each in objects_at(data, "carousel_media") or [data]
        ]
        return [identity | {"text": text_at(data, "caption.text"), "posted_at": data.get("taken_at"), "image": images}]
    if platform == "tiktok.com":
        return [identity | {"text": text_at(data, "desc"), "posted_at": data.get("createTime")}]
    return [value | identity]
