"""The prompt by which a VLM picks a page's sentences."""

import re
from collections.abc import Sequence

from PIL import Image

from xpose_ray.evidence.stances import STANCES
from xpose_ray.vlm.base import Request
from xpose_ray.vlm.prompts import PREFACE, SAMPLE_TEXT, WRAPPER_TOKENS, as_data, list_of, object_of, request_recipe

_SELECTION = f"""{PREFACE}\
After the post come numbered sentences from a web page; some of the page may be left out. Choose those that a \
fact-checker would quote as evidence about the post.
- Choose sentences that confirm its claim, contradict it, or tell what the image really shows, where and when.
- Include a neighbouring sentence only if a chosen one cannot be understood without it.
- Sharing a topic or a name is not enough. Leave out menus, advertisements and notices.
- The page may be in another language than the post.

<post>
{{post}}
</post>

<claim>
{{claim}}
</claim>

<page>
{{page}}
</page>

Reply with JSON only, with the key "sentences": a list of the numbers of at most {{max_sentences}} sentences, most \
useful first. If no sentence is evidence about this post, give an empty list."""
_STANCE = """ Then give the key "stance": "supports" if those sentences show that all the post asserts is true, \
"refutes" if they show that some of it is false or that its image shows something else, and otherwise "neutral". A \
rumour that the page only repeats is no support, and another person, place or event is no refutation. If in doubt, say \
neutral."""

_SENTENCE = "[{number}] {sentence}"

_TOKENS_PER_NUMBER = 8
_STANCE_TOKENS = 12

SELECTION_POST_TOKENS = 512
"""The most of a post's text, and again of its claim, that is shown beside a page."""


def selection_reply_tokens(max_sentences: int, with_stance: bool) -> int:
    return WRAPPER_TOKENS + _TOKENS_PER_NUMBER * max_sentences + _STANCE_TOKENS * with_stance


def numbered(number: int, sentence: str) -> str:
    # A footnote mark such as [12] would pass for a sentence's number.
    return _SENTENCE.format(number=number, sentence=re.sub(r"\[(\d+)\]", r"(\1)", as_data(sentence)))


def selection_request(
    post: str,
    images: Sequence[Image.Image],
    claim: str,
    sentences: Sequence[str],
    max_sentences: int,
    with_stance: bool,
) -> Request:
    """The sentences are numbered from 1 without gaps, so the schema admits exactly the numbers shown."""
    page = "\n".join(numbered(number, sentence) for number, sentence in enumerate(sentences, start=1))
    text = _SELECTION.format(post=as_data(post), claim=as_data(claim), page=page, max_sentences=max_sentences)
    fields = {"sentences": list_of({"type": "integer", "minimum": 1, "maximum": len(sentences)}, max_sentences)}
    if with_stance:
        text, fields["stance"] = text + _STANCE, {"type": "string", "enum": list(STANCES)}
    return Request(text, images, object_of(**fields), selection_reply_tokens(max_sentences, with_stance))


def selection_recipe(with_stance: bool) -> dict[str, object]:
    request = selection_request(SAMPLE_TEXT, [], SAMPLE_TEXT, [SAMPLE_TEXT, SAMPLE_TEXT], 2, with_stance)
    return {"selection": request_recipe(request), "post_tokens": SELECTION_POST_TOKENS}
