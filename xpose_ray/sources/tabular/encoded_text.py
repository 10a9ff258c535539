"""A file's text, kept as its bytes. As one string, a single emoji would make all of it take four bytes a character."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

from xpose_ray.sources.damage import refusing

PIECE_CHARS = 2**20


@dataclass(frozen=True)
class EncodedText:
    data: bytes
    encoding: str

    @classmethod
    def of(cls, data: bytes, encoding: str | None, file_name: str) -> "EncodedText":
        """Raises InputError unless all of it can be decoded."""
        import chardet

        text = cls(data, encoding or chardet.detect(data, max_bytes=len(data) + 1)["encoding"] or "utf-8")
        with refusing(f"{file_name} is not readable text", UnicodeError, LookupError, remedy="Save it as UTF-8."):
            for _ in text.pieces():
                pass
        return text

    def open(self) -> TextIO:
        """After any byte order mark, and with line ends as they are."""
        stream = io.TextIOWrapper(io.BytesIO(self.data), self.encoding, newline="")
        if stream.read(1) != "\ufeff":
            stream.seek(0)
        return stream

    def pieces(self) -> Iterator[str]:
        """Each ends with a line, unless that line is very long."""
        stream = self.open()
        while piece := stream.read(PIECE_CHARS):
            yield piece + stream.readline(PIECE_CHARS)

    def whole(self) -> str:
        return self.data.decode(self.encoding).removeprefix("\ufeff")
