"""X: its archive, both versions of its API, twarc's pages, and what its web site receives."""

import json
import posixpath
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from xml.sax.saxutils import unescape

from xpose_ray.errors import InputError
from xpose_ray.sources.files import File
from xpose_ray.sources.tabular.json_rows import without_assignment
from xpose_ray.sources.tabular.nested import dig, objects_at, text_at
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
_CUT_END = re.compile(r"…(?: https?://\S+)*\Z")


def posts(value: Row, file: File) -> Iterable[Row] | None:
    if isinstance(tweet := value.get("tweet"), dict) and _is_tweet(tweet):
        return [_archived(tweet, file)]
    if _is_tweet(value):
        # Whoever saved it may have added a label.
        return [value | post_of(value)]
    data = [value["data"]] if isinstance(value.get("data"), dict) else objects_at(value, "data", "statuses")
    is_page = (data and value.keys() & {"includes", "__twarc"}) or dig(value, "meta.result_count") is not None
    if is_page or any(map(_is_tweet, data[:1])):
        included = {str(each.get("id")): each for each in objects_at(value, "includes.tweets")}
        included |= {str(each.get("media_key")): each for each in objects_at(value, "includes.media")}
        return [tweet | post_of(tweet, included) for tweet in data]
    return None


def _is_tweet(value: Row) -> bool:
    is_from_the_api = {"author_id", "created_at"} <= value.keys() and re.fullmatch(r"\d{18,20}", text_at(value, "id"))
    has_mark = value.keys() & _OWN_FIELDS or is_from_the_api or dig(value, "attachments.media_keys")
    return bool(has_mark and value.keys() & {"text", "full_text"} and value.keys() & {"id", "id_str"})


def post_of(tweet: Row, included: Mapping[str, Row] = {}) -> Row:
    tweet = _flat(tweet)
    shown, text = tweet, text_at(tweet, *_WHOLE_TEXT)
    # A repost's own text is cut short, and it has no media.
    if (original := _reposted(tweet, included)) and (whole := text_at(original, *_WHOLE_TEXT)):
        shown, text = original, "".join(re.findall(r"\ART @\w+: ", text)) + whole
    keys = dig(shown, "attachments.media_keys")
    media = objects_at(shown, *_MEDIA) or [
        included.get(str(key), {}) for key in (keys if isinstance(keys, list) else ())
    ]
    post = {"id": tweet.get("id_str") or tweet.get("id"), "text": unescape(text)}
    author = tweet.get("author_id") or text_at(tweet, "user.id_str", "user_id_str")
    others = {"created_at": tweet.get("created_at"), "image": photos_in(media), "user_id": author}
    return post | {name: found for name, found in others.items() if found}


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


def _archived(tweet: Row, file: File) -> Row:
    """The archive keeps photos in a folder beside it, and the ends of long posts in a file of their own."""
    post: Row = post_of(tweet) | {"lang": tweet.get("lang")}
    images = []
    for url in post.get("image", ()):
        names = [f"{folder}_media/{post['id']}-{posixpath.basename(url)}" for folder in ("tweets", "tweet")]
        images.append(next((name for name in names if (file.parent / name).is_file()), url))
    if _CUT_END.search(post["text"]):
        start = re.sub(r"\A(?:@\w+ )+", "", _CUT_END.sub("", post["text"])).partition("http")[0]
        whole = [text for text in _long_texts(file.parent) if start and text.startswith(start)]
        post["text"] = whole[0] if len(whole) == 1 else post["text"]
    return post | {"image": images}


def _long_texts(folder: File) -> list[str]:
    file = folder / "note-tweet.js"
    return _notes_in(file.read_text()) if file.is_file() else []


@lru_cache(maxsize=1)
def _notes_in(script: str) -> list[str]:
    try:
        notes = json.loads(without_assignment(script))
    except ValueError as error:
        raise InputError(f"note-tweet.js, which has the archive's long posts, is damaged: {error}") from error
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
