"""The form of a query for a live service."""

import regex

_URL = regex.compile(r"https?://\S+", regex.IGNORECASE)
# Every service has its own operators, so marks are kept only where none gives them a meaning: inside a word or number.
_LETTERS = r"[\p{L}\p{N}][\p{L}\p{N}\p{M}\u200c\u200d]*"
_WORD = regex.compile(rf"{_LETTERS}(?:(?:['’.&/-]|(?<=\d)[,:](?=\d)){_LETTERS})*%?")
_OPERATOR_WORDS = ("AND", "OR", "NOT", "AROUND")


def service_query(text: str, max_words: int, max_chars: int) -> str:
    """The text's first words, without links or anything that a service would read as an operator."""
    words = _WORD.findall(_URL.sub(" ", text))[:max_words]
    query = " ".join(word.lower() if word in _OPERATOR_WORDS else word for word in words)
    if len(query) <= max_chars:
        return query
    whole_words = query[: max_chars + 1].rpartition(" ")[0]
    # Some scripts have few spaces or none.
    return whole_words if len(whole_words) > max_chars / 2 else query[:max_chars]
