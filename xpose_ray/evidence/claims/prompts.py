"""The prompts of the three steps, with the schemas and token caps of their replies."""

from collections.abc import Sequence

from PIL import Image

from xpose_ray.vlm.base import Request
from xpose_ray.vlm.prompts import (
    PREFACE,
    SAMPLE_TEXT,
    WRAPPER_TOKENS,
    as_data,
    list_of,
    object_of,
    request_recipe,
    string_of,
)

# xgrammar allows no escapes in a string of bounded length, so a model that opened a double quote would end the string.
_WRITING = """\
Write in the language of the post. Reply with JSON only. Keep quotation marks and line breaks out of its values.

"""

_CLAIM = f"""{PREFACE}\
State what the post asserts, as one or two sentences that can be checked without seeing the post.
- Replace pronouns and words such as "here" with what they refer to, where the post or its image makes that clear.
- If the post presents its image as showing some event or person, make that part of the claim.
- If the post has no text, state what its image asserts.
- Keep names, numbers, places and dates exactly. Leave out emoji, links, insults and calls to share.
- Report the assertion even if you think it false. Do not judge it, correct it, or add facts of your own.
{_WRITING}\
<post>
{{post}}
</post>

Give the post's "claim"."""

_CONTEXT = f"""{PREFACE}\
Note briefly the details that would help to trace the post's claim. Use only what the post and its image give, and do \
not name anyone from their face alone. Where they give nothing, leave the value empty. The keys are:
- "entities": a list of the people, organisations, places and events that are named
- "image_description": what the image shows, in one or two sentences
- "ocr_text": the words that can be read in the image, exactly as written
- "who": who is involved
- "what": what is said to have happened
- "when": when it is said to have happened
- "where": where it is said to have happened
- "why": the cause or motive that is given
{_WRITING}\
<post>
{{post}}
</post>

<claim>
{{claim}}
</claim>

Give the details."""

_QUERIES = f"""{PREFACE}\
Write up to {{max_queries}} web search queries that would find reports confirming or refuting the post's claim.
- The first query covers the main assertion. Each further one takes another angle, such as the origin of the image, a \
quotation or a figure.
- Use 4 to 12 words, among them the most distinctive names, places, dates and numbers.
- Stay neutral: add no words such as "fake" or "true", and no hashtags or search operators.
{_WRITING}\
<post>
{{post}}
</post>

<details>
{{details}}
</details>

<claim>
{{claim}}
</claim>

Give a list of search "queries" about this claim."""

_CLAIM_TOKENS = 384
_CONTEXT_TOKENS = 1280
_TOKENS_PER_QUERY = 128

FIVE_WS = ("who", "what", "when", "where", "why")


def claim_request(post: str, images: Sequence[Image.Image]) -> Request:
    schema = object_of(claim=string_of(360, min_chars=1))
    return Request(_CLAIM.format(post=as_data(post)), images, schema, _CLAIM_TOKENS)


def context_request(post: str, images: Sequence[Image.Image], claim: str) -> Request:
    # With no image, a model that is allowed to describe one invents it.
    about_image = string_of(300) if images else {"type": "string", "enum": [""]}
    schema = object_of(
        entities=list_of(string_of(48, min_chars=1), 6),
        image_description=about_image,
        ocr_text=about_image,
        **dict.fromkeys(FIVE_WS, string_of(100)),
    )
    text = _CONTEXT.format(post=as_data(post), claim=as_data(claim))
    return Request(text, images, schema, _CONTEXT_TOKENS)


def queries_request(
    post: str, images: Sequence[Image.Image], claim: str, details: dict[str, str], max_queries: int
) -> Request:
    lines = "\n".join(f"{name}: {as_data(value)}" for name, value in details.items() if value)
    text = _QUERIES.format(post=as_data(post), claim=as_data(claim), details=lines, max_queries=max_queries)
    schema = object_of(queries=list_of(string_of(120, min_chars=1), max_queries, min_items=1))
    return Request(text, images, schema, WRAPPER_TOKENS + _TOKENS_PER_QUERY * max_queries)


def claims_reply_tokens(max_queries: int) -> int:
    """The most that a post's three replies hold together."""
    return _CLAIM_TOKENS + _CONTEXT_TOKENS + WRAPPER_TOKENS + _TOKENS_PER_QUERY * max_queries


def claims_recipe() -> dict[str, object]:
    images = [Image.new("RGB", (1, 1))]
    samples = {
        "claim": claim_request(SAMPLE_TEXT, images),
        "context": context_request(SAMPLE_TEXT, images, SAMPLE_TEXT),
        "context_without_image": context_request(SAMPLE_TEXT, [], SAMPLE_TEXT),
        "queries": queries_request(SAMPLE_TEXT, images, SAMPLE_TEXT, {"who": SAMPLE_TEXT}, max_queries=2),
    }
    return {name: request_recipe(request) for name, request in samples.items()}
