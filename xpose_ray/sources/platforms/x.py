"""X: its archive, both versions of its API, twarc's pages, and what its web site receives."""

import json
import posixpath
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from xml.sax.saxutils import unescape

from xpose_ray.sources.damage import refusing
from xpose_ray.sources.files import File
from xpose_ray.sources.tabular.columns import REMOTE_VIDEO, LeftOut
from xpose_ray.sources.tabular.json_rows import dig, objects_at, text_at, without_assignment
from xpose_ray.workspace.units import Row

_OWN_FIELDS = {
    *("id_str", "edit_history_tweet_ids", "note_tweet", "referenced_tweets", "extended_tweet", "conversation_id"),
    *("public_metrics", "__twarc"),
}
_WHOLE_TEXT = (
    "note_tweet.text",
    "note_tweet.note_tweet_results.result.text",
    "extended_tweet.full_text",
    "full_text",
    "text",
)
_MEDIA = ("extended_tweet.extended_entities.media", "extended_entities.media", "entities.media", "attachments.media")
_VIDEO_TYPES = ("video", "animated_gif")
_CUT_END = re.compile(r"…(?: https?://\S+)*\Z")


def posts(value: Row, file: File) -> Iterable[Row | LeftOut] | None:
    if isinstance(tweet := value.get("tweet"), dict) and _is_tweet(tweet):
        return _archived(tweet, file)
    if _is_tweet(value):
        # Whoever saved it may have added a label.
        return with_lost_videos(value | post_of(value), value)
    data = [value["data"]] if isinstance(value.get("data"), dict) else objects_at(value, "data", "statuses")
    is_page = (data and value.keys() & {"includes", "__twarc"}) or dig(value, "meta.result_count") is not None
    if is_page or any(map(_is_tweet, data[:1])):
        included = {str(each.get("id")): each for each in objects_at(value, "includes.tweets")}
        included |= {str(each.get("media_key")): each for each in objects_at(value, "includes.media")}
        return [each for tweet in data for each in with_lost_videos(tweet | post_of(tweet, included), tweet, included)]
    return None


def _is_tweet(value: Row) -> bool:
    is_from_the_api = {"author_id", "created_at"} <= value.keys() and re.fullmatch(r"\d{18,20}", text_at(value, "id"))
    has_mark = value.keys() & _OWN_FIELDS or is_from_the_api or dig(value, "attachments.media_keys")
    return bool(has_mark and value.keys() & {"text", "full_text"} and value.keys() & {"id", "id_str"})


def post_of(tweet: Row, included: Mapping[str, Row] = {}) -> Row:
    tweet = _flat(tweet)
    text = text_at(tweet, *_WHOLE_TEXT)
    # A repost's own text is cut short.
    if (original := _reposted(tweet, included)) and (whole := text_at(original, *_WHOLE_TEXT)):
        text = "".join(re.findall(r"\ART @\w+: ", text)) + whole
    post = {"id": tweet.get("id_str") or tweet.get("id"), "text": unescape(text)}
    author = tweet.get("author_id") or text_at(tweet, "user.id_str", "user_id_str")
    others = {"created_at": tweet.get("created_at"), "image": photos_in(_media(tweet, included)), "user_id": author}
    return post | {name: found for name, found in others.items() if found}


def with_lost_videos(post: Row, tweet: Row, included: Mapping[str, Row] = {}) -> list[Row | LeftOut]:
    return [post, *(REMOTE_VIDEO for each in _media(_flat(tweet), included) if each.get("type") in _VIDEO_TYPES)]


def _media(tweet: Row, included: Mapping[str, Row]) -> list[Row]:
    """A repost has none of its own."""
    original = _reposted(tweet, included)
    shown = original if original and text_at(original, *_WHOLE_TEXT) else tweet
    keys = dig(shown, "attachments.media_keys")
    by_key = [included.get(str(key), {}) for key in keys] if isinstance(keys, list) else []
    return objects_at(shown, *_MEDIA) or by_key


def photos_in(media: Iterable[Row]) -> list[str]:
    return [text_at(each, "media_url_https", "media_url", "url") for each in media if each.get("type") == "photo"]


def _flat(tweet: Row) -> Row:
    """The web site wraps the old API's fields in `legacy`."""
    tweet = tweet["tweet"] if isinstance(tweet.get("tweet"), dict) else tweet
    return tweet | tweet["legacy"] if isinstance(tweet.get("legacy"), dict) else tweet


def _reposted(tweet: Row, included: Mapping[str, Row]) -> Row | None:
    for reference in objects_at(tweet, "referenced_tweets"):
        if reference.get("type") == "retweeted":
            return reference | included.get(str(reference.get("id")), {})
    original = tweet.get("retweeted_status") or dig(tweet, "retweeted_status_result.result")
    return _flat(original) if isinstance(original, dict) else None


def _archived(tweet: Row, file: File) -> list[Row | LeftOut]:
    """The archive keeps photos and videos in a folder beside it, and the ends of long posts in a file of their own."""
    post: Row = post_of(tweet) | {"lang": tweet.get("lang")}

    def saved(*urls: str) -> str:
        names = (f"{post['id']}-{posixpath.basename(url.partition('?')[0])}" for url in urls)
        paths = (f"{folder}_media/{name}" for name in names for folder in ("tweets", "tweet"))
        return next((path for path in paths if (file.parent / path).is_file()), "")

    images = [saved(url) or url for url in post.get("image", ())]
    videos = [
        saved(*(text_at(variant, "url") for variant in objects_at(each, "video_info.variants")))
        for each in _media(tweet, {})
        if each.get("type") in _VIDEO_TYPES
    ]
    if _CUT_END.search(post["text"]):
        start = re.sub(r"\A(?:@\w+ )+", "", _CUT_END.sub("", post["text"])).partition("http")[0]
        whole = [text for text in _long_texts(file.parent) if start and text.startswith(start)]
        post["text"] = whole[0] if len(whole) == 1 else post["text"]
    return [post | {"image": images + videos}, *[REMOTE_VIDEO] * videos.count("")]


def _long_texts(folder: File) -> list[str]:
    file = folder / "note-tweet.js"
    return _notes_in(file.read_text()) if file.is_file() else []


@lru_cache(maxsize=1)
def _notes_in(script: str) -> list[str]:
    with refusing("note-tweet.js, which has the archive's long posts, is damaged", ValueError):
        notes = json.loads(without_assignment(script))
    return [text_at(note, "noteTweet.core.text") for note in objects_at({"notes": notes}, "notes")]


def is_twarc_csv(names: Iterable[str]) -> bool:
    return {"id", "conversation_id", "author_id", "attachments.media"} <= set(names)


def from_twarc_csv(text: str, media: str) -> tuple[str, list[str]]:
    """It writes a line break as two characters, and lists as JSON."""
    try:
        listed = json.loads(media or "[]")
    except (ValueError, RecursionError):
        listed = []
    return unescape(text.replace("\\n", "\n")), photos_in(objects_at({"media": listed}, "media"))
