"""Who may use the page. Loopback is not enough: other users of the machine, and visited sites, can reach it."""

import hashlib
import hmac
import os
import secrets
import socket
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; media-src blob:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    # With no-referrer, a browser would also blank the Origin of the page's own forms.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}


@dataclass(frozen=True)
class Access:
    names: frozenset[str]
    """What the Host header may name, beside an IP address. Any other name could be a stranger's, rebound to here."""
    token: str

    @classmethod
    def when_bound_to(cls, host: str) -> "Access":
        names = {"localhost", host, *os.environ.get("XPOSE_REVIEW_HOSTS", "").replace(",", " ").split()}
        if not (host == "localhost" or (_is_address(host) and ip_address(host).is_loopback)):
            names.add(socket.gethostname())
        token = os.environ.get("XPOSE_REVIEW_TOKEN") or secrets.token_urlsafe(24)
        return cls(frozenset(name.lower() for name in names if name), token)

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        if not self._knows(host):
            raise web.HTTPForbidden(text="This page does not answer to that name. XPOSE_REVIEW_HOSTS can add it.")
        origin, (scheme, _, bearer) = (
            request.headers.get("Origin"),
            request.headers.get("Authorization", "").partition(" "),
        )
        # No other site can make a browser send this header, so a request that has it needs no Origin.
        has_token = scheme.lower() == "bearer" and hmac.compare_digest(_digest(bearer.strip()), _digest(self.token))
        if is_for_programs(request) and not (has_token or self._has_cookie(request, host)):
            text = "Send the server's token as `Authorization: Bearer TOKEN`."
            raise web.HTTPUnauthorized(text=text, headers={"WWW-Authenticate": "Bearer"})
        needs_origin = not has_token and request.method not in ("GET", "HEAD")
        if (origin or needs_origin) and origin not in (f"http://{host}", f"https://{host}"):
            raise web.HTTPForbidden(text="The request did not come from this page.")
        if hmac.compare_digest(_digest(request.query.get("token", "")), _digest(self.token)):
            without_token = web.HTTPSeeOther("/")
            without_token.set_cookie(_cookie_name(host), _digest(self.token), httponly=True, samesite="Lax")
            raise without_token
        if not (has_token or self._has_cookie(request, host)):
            raise web.HTTPForbidden(
                text="Open the link that `xpose review` or `xpose serve` printed when it last started."
            )
        return await handler(request)

    def _knows(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        return name in self.names or _is_address(name)

    def _has_cookie(self, request: web.Request, host: str) -> bool:
        return hmac.compare_digest(_digest(request.cookies.get(_cookie_name(host), "")), _digest(_digest(self.token)))


def is_for_programs(request: web.Request) -> bool:
    return request.path.startswith("/api/") or request.path == "/metrics"


def _cookie_name(host: str) -> str:
    """Cookies ignore ports, and two workspaces may be served side by side."""
    return f"xpose_review_{_digest(host)[:8]}"


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
