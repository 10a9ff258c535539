"""A post's sentences, without the markup of social media."""

from functools import lru_cache

import regex

from xpose_ray.text.sentences import sentence_spans

# ASCII only, because Chinese goes on after a link without a space.
_LINK = regex.compile(r"(?:https?://|(?<![a-z])www\.|pic\.twitter\.com/)[!-~]+", regex.IGNORECASE)
_TAG = regex.compile(r"[#@]\w+")
_WORD_JOINT = regex.compile(r"_|(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})")
_DECORATION = regex.compile(r"[#@\p{Extended_Pictographic}\p{Emoji_Modifier}\p{RI}\p{Cs}\u200b\ufe0f]")
_ADDRESSEES = regex.compile(r"\A\s*(?:RT\s+@\w+:?\s*|(?:@\w+\s+){2,})")
_CLOSING_TAGS = regex.compile(r"(?<=[.!?。！？\n]|[#@]\w+)(?:[^\w#@]*[#@]\w+#?)++\W*\Z|(?:[#@]\w++\W*+){2,}+\Z")
# A post has sentences that a page would not: in small letters after a mark, or ended by an emoji.
_INFORMAL_END = regex.compile(r"(?<=[!?])\s+(?=\p{L})|\s*\p{Extended_Pictographic}[^\w\n]*(?=\p{Lu})")
_SHOUTED_SHARE = 0.8


def plain_query(post: str) -> str:
    """Drops links and emoji, and spells "#HarbourFire" as two words."""
    text = _TAG.sub(lambda tag: _WORD_JOINT.sub(" ", tag.group()), _LINK.sub(" ", post))
    return " ".join(_DECORATION.sub(" ", text).split())


@lru_cache(maxsize=4096)
def sentences_of(post: str) -> tuple[str, ...]:
    text = _CLOSING_TAGS.sub("", _LINK.sub(" ", _ADDRESSEES.sub("", post)))
    pieces = (piece for start, end in sentence_spans(text) for piece in _INFORMAL_END.split(text[start:end]))
    return tuple(dict.fromkeys(_calmed(plain) for piece in pieces if regex.search(r"\w", plain := plain_query(piece))))


def is_question(text: str) -> bool:
    return text.rstrip("\"'”’»」) ").endswith(("?", "？", "؟"))


def _calmed(sentence: str) -> str:
    capitals, small = (len(regex.findall(kind, sentence)) for kind in (r"\p{Lu}", r"\p{Ll}"))
    is_shouted = capitals > _SHOUTED_SHARE * max(capitals + small, len(sentence) / 2)
    return sentence.capitalize() if is_shouted else sentence
