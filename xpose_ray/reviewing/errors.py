"""Gives each refusal the form that its asker can use: JSON for the API, and plain words for a browser."""

import re

from aiohttp import web
from aiohttp.typedefs import Handler

from xpose_ray.errors import InputError, XposeError
from xpose_ray.reviewing.access import is_for_programs
from xpose_ray.reviewing.rendering import render
from xpose_ray.reviewing.wording import reason_in_words

_PASSED_ON = ("Allow", "Retry-After", "WWW-Authenticate")

_SETTING = r"(?<![^\s'(])(?:--set\b|[a-z_]+\.[a-z_.]+=)"
# A setting, an option, or a command whose work the page can do.
_OF_THE_TERMINAL = rf"(?:{_SETTING}|(?<!\S)--(?:text|model|out)\b|`(?:xpose )?(?:check|import)\b)"
_ADVICE = rf"[\w ]{{0,30}}{_OF_THE_TERMINAL}.*?"
_CLAUSES = re.compile(rf" \({_ADVICE}\)|[,;:] {_ADVICE}(?=\)|\.?$|\. )", re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=\. )|(?<=\n)")
# What to say in place of advice that matches. The first that fits is taken.
_IN_THE_BROWSER = {
    r"\bimports\.[\w.]+=": "You can set this under “How to read the table”, on the form.",
    _SETTING: "Whoever starts the server can change this.",
    "`xpose import pages`": "Add it as a page.",
}


def in_plain_words(message: str) -> str:
    """Messages are written for the command line. This one is without its advice on that, and its reason's code."""
    remedy = next((remedy for words, remedy in _IN_THE_BROWSER.items() if re.search(words, message)), "")
    sentences = _SENTENCE_END.split(_CLAUSES.sub("", message))
    kept = "".join(sentence for sentence in sentences if not re.search(_OF_THE_TERMINAL, sentence))
    worded = re.sub(r"^[a-z][a-z0-9_]*(?=: )", lambda code: reason_in_words(code[0]), kept)
    return f"{worded.strip().removesuffix('.')}. {remedy}".lstrip(". ") if remedy else worded.strip()


@web.middleware
async def explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPError as error:
        refusal = error
    except XposeError as error:
        refusal = (web.HTTPBadRequest if isinstance(error, InputError) else web.HTTPConflict)(text=str(error))
    status, headers = refusal.status, {name: refusal.headers[name] for name in _PASSED_ON if name in refusal.headers}
    if is_for_programs(request):
        return web.json_response({"error": refusal.text}, status=status, headers=headers)
    text = in_plain_words(refusal.text or "")
    if "text/html" not in request.headers.get("Accept", ""):
        return web.Response(text=text, status=status, headers=headers)
    page = render("error.html", reason=refusal.reason, text=text, is_admitted=status != 403)
    return web.Response(text=page, status=status, content_type="text/html", headers=headers)
