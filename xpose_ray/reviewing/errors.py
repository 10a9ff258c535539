"""Gives each refusal the form that its asker can use: JSON for the API, and a page with a way back for a browser."""

from aiohttp import web
from aiohttp.typedefs import Handler

from xpose_ray.reviewing.access import is_for_programs
from xpose_ray.reviewing.rendering import render

_PASSED_ON = ("Allow", "Retry-After", "WWW-Authenticate")


@web.middleware
async def explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPError as error:
        headers = {name: error.headers[name] for name in _PASSED_ON if name in error.headers}
        if is_for_programs(request):
            return web.json_response({"error": error.text}, status=error.status, headers=headers)
        if "text/html" not in request.headers.get("Accept", ""):
            raise
        page = render("error.html", reason=error.reason, text=error.text, is_admitted=error.status != 403)
        return web.Response(text=page, status=error.status, content_type="text/html", headers=headers)
