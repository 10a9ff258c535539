"""X's post lookup on loopback. It answers for any id, with invented text and a generated picture.

with FakeXApi() as x:
    monkeypatch.setenv(TOKEN_ENV, TOKEN)
    xpose_ray.import_data("community-notes", folder, workspace, overrides=x.settings(cap_usd=1))
"""

import random
import re

from aiohttp import web

from tests.helpers import picture
from tests.web_server import WebServer

TOKEN_ENV, TOKEN = "X_BEARER_TOKEN", "AAAAtest%2Fbearer%3Dtoken"
USD_PER_POST = 0.005
DELETED, PROTECTED = "resource-not-found", "not-authorized-for-resource"

_SUBJECTS = ("The harbour bridge", "A city tram", "The old lighthouse", "A football stadium", "The river dam")
_EVENTS = ("collapsed", "was flooded", "caught fire", "reopened", "was sold")
_PLACES = ("Port Avel", "Marrow Bay", "Eastwick", "Lake Orrin", "Saint Brisa")


def invented_text(post_id):
    chance = random.Random(post_id)
    return f"{chance.choice(_SUBJECTS)} {chance.choice(_EVENTS)} in {chance.choice(_PLACES)} today, report {post_id}."


def refusal(status, kind="about:blank", detail="", headers=None):
    body = {"type": f"https://api.x.com/2/problems/{kind}", "detail": detail, "status": status}
    return web.json_response(body, status=status, headers=headers)


class FakeXApi(WebServer):
    def __init__(self, text=invented_text):
        super().__init__(self._route)
        self.text = text
        self.problems = {}  # By id: the kind of error, such as DELETED.
        self.media = {}  # By id: the types of its attachments, if not one photo.
        self.fields = {}  # By id: fields to lay over the post.
        self.script = []  # Responses for the next lookups; None answers as usual.
        self.images_down = False
        self.calls = []  # The ids of each lookup, refused or not.
        self.billed = []  # The id of each post returned.
        self.image_requests = 0

    def settings(self, cap_usd=100):
        notes = {"x_api": True, "base_url": self.url}
        return {"imports.notes": notes, "spending.cap_usd": cap_usd, "fetch.allow_private_addresses": True}

    def _route(self, request):
        if request.path == "/2/tweets":
            return self._look_up(request)
        self.image_requests += 1
        if self.images_down or "Authorization" in request.headers:
            return web.Response(status=503)
        return web.Response(body=picture(request.path), content_type="image/jpeg")

    def _look_up(self, request):
        ids = request.query["ids"].split(",")
        self.calls.append(ids)
        if self.script and (scripted := self.script.pop(0)) is not None:
            return scripted
        if (given := request.headers.get("Authorization")) != f"Bearer {TOKEN}":
            return refusal(401, detail=f"Unauthorized: {given}")
        if len(ids) > 100 or not all(re.fullmatch("[0-9]{1,19}", post_id) for post_id in ids):
            return refusal(400, "invalid-request")
        expanded = request.query.get("expansions") == "attachments.media_keys"
        posts, media, errors = [], [], []
        for post_id in ids:
            if kind := self.problems.get(post_id):
                errors.append({"resource_id": post_id, "type": f"https://api.x.com/2/problems/{kind}"})
                continue
            own = [self._medium(f"3_{post_id}{n}", kind) for n, kind in enumerate(self.media.get(post_id, ["photo"]))]
            attachments = {"attachments": {"media_keys": [medium["media_key"] for medium in own]}} if own else {}
            posts.append({"id": post_id, "text": self.text(post_id), "lang": "en", **attachments})
            posts[-1] |= self.fields.get(post_id, {})
            media += own if expanded else []
            self.billed.append(post_id)
        body = {"data": posts, "includes": media and {"media": media}, "errors": errors}
        return web.json_response({name: part for name, part in body.items() if part})

    def _medium(self, key, kind):
        address = "url" if kind == "photo" else "preview_image_url"
        return {"media_key": key, "type": kind, address: f"{self.url}/media/{key}.jpg"}
