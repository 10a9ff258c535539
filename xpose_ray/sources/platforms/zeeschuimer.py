"""Zeeschuimer's captures, each of which wraps what a platform's web site received."""

from collections.abc import Iterable

from xpose_ray.sources.files import File
from xpose_ray.sources.platforms import x
from xpose_ray.sources.tabular.columns import REMOTE_VIDEO, LeftOut
from xpose_ray.sources.tabular.json_rows import dig, objects_at, text_at
from xpose_ray.workspace.units import Row


def posts(value: Row, file: File) -> Iterable[Row | LeftOut] | None:
    """A post that was scrolled past twice gives the same row, so nothing of the capture itself is kept."""
    if not ({"item_id", "source_platform"} <= value.keys() and isinstance(data := value.get("data"), dict)):
        return None
    platform, identity = text_at(value, "source_platform"), {"id": value["item_id"]}
    if platform in ("twitter.com", "x.com") or "legacy" in data:
        return x.with_lost_videos(x.post_of(data) | {"lang": dig(data, "legacy.lang")} | identity, data)
    if platform in ("instagram.com", "threads.net", "threads.com"):
        return _instagram(data, identity)
    if platform == "tiktok.com":
        photos = [text_at(each, "imageURL.urlList.0") for each in objects_at(data, "imagePost.images")]
        post = identity | {"text": text_at(data, "desc"), "posted_at": data.get("createTime")}
        return [post | {"image": photos}] if photos else [post, REMOTE_VIDEO]
    return [value | identity]


def _instagram(data: Row, identity: Row) -> list[Row | LeftOut]:
    """The site has an app's shape and an older GraphQL one. A video's picture is its cover."""
    nodes = [edge.get("node") for edge in objects_at(data, "edge_sidecar_to_children.edges")]
    media = objects_at(data, "carousel_media") or nodes or [data]
    post = {
        "text": text_at(data, "caption.text", "edge_media_to_caption.edges.0.node.text", "caption"),
        "posted_at": data.get("taken_at") or data.get("taken_at_timestamp"),
        "image": [text_at(each, "image_versions2.candidates.0.url", "display_uri", "display_url") for each in media],
    }
    return [identity | post, *(REMOTE_VIDEO for each in media if dig(each, "video_versions") or dig(each, "is_video"))]
