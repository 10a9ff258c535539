"""WhatsApp's export of a chat, from Android or iOS, which is written in the phone's language."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from xpose_ray.sources.files import File
from xpose_ray.sources.tabular.columns import LeftOut
from xpose_ray.workspace.units import Row

# iOS puts this invisible mark before the app's own words.
_OWN_WORDS = "\u200e"
_INVISIBLE = re.compile("[\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]")
_GAP = r"[\s,،\u200e\u200f]"
_START = re.compile(
    rf"{_GAP}{{0,2}}(?P<bracket>\[)?\u200f?(?P<day>\d{{1,4}}(?:\u200f?[./-] ?\d{{1,4}}){{2}})\.?{_GAP}{{1,3}}"
    r"(?P<before>[^\d\]]{0,12})(?P<hour>\d\d?)(?P<minutes>(?:[:.]\d\d){1,2})(?P<after>[^\d\]:]{0,14}?)"
    r"(?(bracket)\]|\s[-–])\s"
)
# A system line has no sender, though it may quote a group's name that has a colon.
_SENDER = re.compile(r'([^"“„«\n]{1,100}?):(?:\s|\Z)')
_BEFORE_NOON = {"am", "vorm", "morgens", "öö", "sa", "ص", "上午", "凌晨", "清晨", "早上", "午前", "오전"}
_AFTER_NOON = {"pm", "nachm", "mittags", "abends", "ös", "ch", "م", "中午", "下午", "傍晚", "晚上", "午後", "오후"}
# Anyone in the chat can type these words, so a name must be that of a file beside it, and never a path or an address.
_FILE_NAME = r"([^<>/\\:\n]{1,255}\.\w{2,5})"
_IOS_FILE = re.compile(rf"\u200e?<[^<>:\n]{{1,30}}[:：] ?{_FILE_NAME}>")
_ANDROID_FILE = re.compile(rf"\A\u200e?{_FILE_NAME} \(([^()\n]{{1,40}})\)$", re.MULTILINE)
_ANDROID_NAME = re.compile(r"[A-Z]{3}-\d{8}-WA\d+")
_ANDROID_OMITTED = re.compile(r"\A\u200e?<[^<>\n]{1,60}>$", re.MULTILINE)
_IOS_OMITTED = re.compile(r"\u200e[^\u200e\n]{1,40}\Z")
_EDITED = re.compile(r"(?:\u200e<[^<>\n]{1,60}>|<[^<>\n]{0,40}(?:edit|bearbeitet|modifi)[^<>\n]{0,20}>)\Z")
_ANDROID_NOTICES = {"", "null", "This message was deleted", "You deleted this message", "Waiting for this message"}
_PHOTO_OR_VIDEO = re.compile(r"(?!STK-|\d+-STICKER-).*\.(?:jpe?g|png|webp|heic|gif|mp4|mov|3gp)", re.IGNORECASE)


def messages(lines: Iterable[str], file: File) -> Iterator[Row | LeftOut] | None:
    """None if the text is no chat."""
    filled = iter(lines)
    first = next((line for line in filled if line.strip()), "")
    start = _START.match(first)
    return _messages(chain([first], filled), start["bracket"], file) if start else None


def _messages(lines: Iterable[str], bracket: str | None, file: File) -> Iterator[Row | LeftOut]:
    start, body = None, list[str]()
    for line in lines:
        # A message may quote another phone's chat, in the other layout.
        if (found := _START.match(line)) and found["bracket"] == bracket:
            yield from _message(start, "\n".join(body), file) if start else ()
            start, body = found, [line[found.end() :].rstrip("\r\n")]
        else:
            body.append(line.rstrip("\r\n"))
    yield from _message(start, "\n".join(body), file) if start else ()


def _message(start: re.Match[str], body: str, file: File) -> Iterator[Row | LeftOut]:
    if not (sender := _SENDER.match(body)):
        yield LeftOut("system messages")
        return
    text, name = _without_file(body[sender.end() :].strip(), bool(start["bracket"]), file)
    text = _EDITED.sub("", text).strip()
    # On iOS, the line of a message with an attachment begins with the mark too.
    omitted = _IOS_OMITTED if start[0].startswith(f"{_OWN_WORDS}[") else _ANDROID_OMITTED
    if not name and omitted.search(text):
        text = omitted.sub("", text)
        yield LeftOut("attachments that were not exported")
    elif not name and (text in _ANDROID_NOTICES or (start["bracket"] and text.startswith(_OWN_WORDS))):
        yield LeftOut("system messages")
        return
    if name and not _PHOTO_OR_VIDEO.fullmatch(name):
        name = ""
        yield LeftOut("attachments that are no photo or video")
    if (text := _INVISIBLE.sub("", text).strip()) or name:
        author = _INVISIBLE.sub("", sender[1]).lstrip("~").strip()
        yield {"text": text, "image": [name], "posted_at": _time(start), "author": author}


def _without_file(text: str, is_ios: bool, file: File) -> tuple[str, str]:
    """The caption, and the name of the attached file."""
    found = (_IOS_FILE if is_ios else _ANDROID_FILE).search(text)
    name = _INVISIBLE.sub("", found[1]) if found else ""
    # A person may write "example.com (look)" too.
    if found and (is_ios or found[2] == "file attached" or _ANDROID_NAME.match(name) or (file.parent / name).is_file()):
        return (text[: found.start()] + text[found.end() :]).strip(), name
    return text, ""


def _time(start: re.Match[str]) -> str:
    """On a 24-hour clock. Whether the day or the month comes first is left for the whole column to settle."""
    day = re.sub(r"\d", lambda digit: str(int(digit[0])), re.sub(r"[\s\u200f]", "", start["day"]))
    period, hour = re.sub(r"[\W_]", "", start["before"] + start["after"]).lower(), int(start["hour"])
    if period in _BEFORE_NOON | _AFTER_NOON:
        hour = hour % 12 + 12 * (period in _AFTER_NOON)
    return f"{day} {hour}" + "".join(f":{int(part):02}" for part in re.findall(r"\d\d", start["minutes"]))
