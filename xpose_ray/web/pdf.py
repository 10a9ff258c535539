"""A PDF's title and text. A scan has none."""

import re

import pypdfium2

MAX_TITLE_CHARS = 150
# PDFium marks so a hyphen that only breaks a word at the end of a line.
_BROKEN_WORD = re.compile("[\x02\ufffe](?:\r\n)?")
_FILE_NAME = re.compile(r"\.\w{3,4}\Z|\A(?:untitled|microsoft word|document\d*\Z)", re.IGNORECASE)


def title_and_text(data: bytes) -> tuple[str, str]:
    document = pypdfium2.PdfDocument(data)
    pages = (_BROKEN_WORD.sub("", page.get_textpage().get_text_range()) for page in document)
    lines = "\n".join(pages).splitlines()
    text = "\n".join(" ".join(line.split()) for line in lines).strip()
    title = " ".join(document.get_metadata_value("Title").split())
    return title if title and not _FILE_NAME.search(title) else text.partition("\n")[0][:MAX_TITLE_CHARS], text
