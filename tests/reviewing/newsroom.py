"""A small built workspace whose posts hold markup, emoji, Chinese and Arabic, and a real server over it."""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from dataclasses import dataclass
from email.message import Message
from urllib.parse import parse_qsl, urlencode, urlsplit

import lxml.html
from pillow_heif import register_heif_opener

import xpose_ray
from tests.helpers import NO_FINDINGS, build_inline, picture, rows
from tests.stand_in import SMALL_TRENT, TINY_CLIP
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Unit

ODD_ID = '../a/b?c=d&e#f %41 "<i>\n雾'
MARKUP = '<script>window.ran = 1</script><img src=x onerror="window.ran = 1"> Zeppelin & "crew" {{ 7 * 7 }}'
FLOOD = "Port Quillon is flooded after the Tarn dam burst 🌊😱"
CHINESE = "雾岚市体育场看台倒塌，数百人受伤。"
ARABIC = "افتُتح جسر المدينة الجديد صباح اليوم"
FLOOD_QUOTE = "The 🌊 photograph shows Port Quillon flooded in 2019."
FLOOD_CONTEXT = "Sandbags lined the quay for a week afterwards."

# Id: text, language, day of March 2025, image, label, and the model's verdict, probability and reason.
POSTS = {
    "flood": (FLOOD, "en", 14, "flood.jpg", None, ("false", 0.95, None)),
    ODD_ID: (MARKUP, "en", 15, "scan.tiff", None, ("false", 0.85, None)),
    "stadium": (CHINESE, "zh", 16, "phone.heic", None, ("unsure", 0.55, "uncertain")),
    "bridge": (ARABIC, "ar", 17, None, None, ("true", 0.2, None)),
    "flood-again": ("Archive picture of the harbour, años ago", "en", 18, "flood.jpg", None, ("true", 0.1, None)),
    "tram": ("Today’s Vellmark tram pass costs 1,240 crowns", "en", 4, None, "false", None),
    "comet": ("Comet Halvik visible tonight", "en", 3, None, "true", None),
    "whale": ("Purple whale stranded near Gullhaven", "en", 2, None, "false", None),
    "fair": ("Record pumpkin wins Dunmere's fair", "en", 1, None, "true", None),
}
BY_RISK = ["flood", "flood-again", ODD_ID, "stadium", "bridge", "tram", "comet", "whale", "fair"]

# Address: title, date, sentences, image.
PAGES = {
    "https://herald.example/flood": ("Quillon flood", "2019-11-02", [FLOOD_QUOTE, FLOOD_CONTEXT], "flood.jpg"),
    "https://water.example/dam": ("Dam intact", "2025-03-15", ["The Tarn dam has not burst.", "It was checked."], None),
    "https://tabloid.example/dam": ("Dam horror", "2025-03-14", ["The Tarn dam burst, a psychic says."], None),
    "javascript:window.ran=1": ("<b>Zeppelin</b>", None, ["A <script>window.ran = 1</script> zeppelin crew."], None),
    "https://wulan.example/1": ("体育场", "2025-11-16", ["雾岚市体育场看台没有倒塌。", "演唱会顺利结束。"], None),
    "https://jisr.example/1": ("جسر المدينة", "2025-03-17", ["افتتح جسر المدينة الجديد.", "وحضر الحفل كثيرون."], None),
}


def build_newsroom(folder):
    (folder / "flood.jpg").write_bytes(picture(1, size=(640, 420)))
    (folder / "scan.tiff").write_bytes(picture(2, "TIFF"))
    register_heif_opener()
    (folder / "phone.heic").write_bytes(picture(3, "HEIF"))
    posts = [
        {"id": post_id, "text": text, "language": language, "posted_at": f"2025-03-{day:02d} 09:00"}
        | {"image": image, "label": label, "desk": "<u>night</u>"}
        for post_id, (text, language, day, image, label, _) in POSTS.items()
    ]
    pages = [
        {"url": url, "title": title, "published_at": day, "text": "\n".join(sentences), "image": image}
        for url, (title, day, sentences, image) in PAGES.items()
    ]
    workspace = folder / "workspace"
    for name, records in {"posts": posts, "pages": pages}.items():
        xpose_ray.import_data(name, write_jsonl(folder / f"{name}.jsonl", records), workspace)
    (folder / "low.txt").write_text("tabloid.example\n")
    settings = {"claims.enabled": False, "excerpts.selector": "lead", "excerpts.max_sentences": 1}
    models = {"encoder.kind": "open_clip", "encoder.clip": TINY_CLIP, **SMALL_TRENT}
    build_inline(workspace, settings | models | {"credibility.lists": [str(folder / "low.txt")]})
    publish_verdicts(workspace, "first", {post_id: post[-1] for post_id, post in POSTS.items() if post[-1]})
    return workspace


def build_bulletins(folder, count):
    """Unbuilt posts that the model finds false, in the order of the queue, so that each test can take its own."""
    ids = [f"post{number:03d}" for number in range(count)]
    posts = [{"id": post_id, "text": f"Bulletin {digest(post_id)}", "language": "en"} for post_id in ids]
    labelled = [{"id": label, "text": f"A {label} story", "label": label} for label in ("true", "false")]
    workspace = folder / "workspace"
    xpose_ray.import_data("posts", write_jsonl(folder / "posts.jsonl", posts + labelled), workspace)
    publish_verdicts(workspace, "first", dict.fromkeys(ids, ("false", 0.9, None)))
    return workspace, ids


def stored_review(workspace, post_id, columns="verdict, note"):
    """The review that counts, as a tuple."""
    found = open_workspace(workspace).query(f"SELECT post_id, {columns} FROM latest_reviews").to_pylist()
    return next((tuple(row.values())[1:] for row in found if row["post_id"] == post_id), None)


def write_jsonl(file, records):
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    return file


def publish_verdicts(location, model, verdicts, calibrated=True):
    """The model saw each post's excerpts, and only the flood's old photograph moved it."""
    workspace = open_workspace(location)
    contents = {post["post_id"]: post["content_id"] for post in rows("posts", location)}
    excerpts = sorted(rows("excerpts", location), key=lambda excerpt: excerpt["text"] != FLOOD_QUOTE)
    results = []
    for post_id, (verdict, probability, reason) in verdicts.items():
        seen = [
            {name: e[name] for name in ("page_id", "route", "text")} | {"influence": 0.3 * (e["text"] == FLOOD_QUOTE)}
            for e in excerpts
            if e["post_id"] == post_id
        ]
        row = {"post_id": post_id, "content_id": contents[post_id], "model": model, "calibrated": calibrated}
        row |= {"verdict": verdict, "probability": probability, "reason": reason, "excerpts": seen}
        results.append((Unit(digest(model, post_id), model, post_id), Outcome.ok(verdicts=[row])))
    with workspace.writing() as run_id:
        workspace.publish(run_id, "verdicts", results)


@dataclass
class Reply:
    status: int
    headers: Message
    body: bytes

    @property
    def html(self):
        return lxml.html.fromstring(self.body.decode())


class _StayPut(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_):
        return None


class ReviewServer:
    """A real `xpose review` or `xpose serve` process."""

    def __init__(self, workspace, *arguments, port=0, command="review", **environment):
        command = [sys.executable, "-m", "xpose_ray", command, "-w", workspace, "--port", port, *arguments]
        self.process = subprocess.Popen(
            list(map(str, command)), stdout=subprocess.PIPE, text=True, env=os.environ | environment
        )
        self.link = next(line.strip() for line in self.process.stdout if line.startswith("http"))
        self.origin = self.link.partition("?")[0].removesuffix("/")
        self.port = int(self.origin.rpartition(":")[2])
        self.cookie = ""
        entered = self.request("/", **dict(parse_qsl(urlsplit(self.link).query)))
        self.cookie = entered.headers.get("Set-Cookie", "").partition(";")[0]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate(timeout=60)

    def request(self, path, form=None, headers=None, **query):
        data = None if form is None else urlencode(form, doseq=True).encode()
        headers = {"Origin": self.origin} if data is not None and headers is None else headers or {}
        request = urllib.request.Request(
            f"{self.origin}{path}?{urlencode(query)}", data, {"Cookie": self.cookie} | headers
        )
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({}), _StayPut).open(request)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return Reply(response.status, response.headers, response.read())

    def api(self, path, body=None, method=None, **headers):
        """As a program asks: with the token in a header, and neither cookie nor origin."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.link.partition('token=')[2]}"} | headers
        request = urllib.request.Request(f"{self.origin}/api/{path}", data, headers, method=method)
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, json.load(response)

    def page(self, path, **query):
        reply = self.request(path, **query)
        assert reply.status == 200, reply.body
        return reply.html

    def shown(self, post_id):
        """What a save from the post's page would say that it showed."""
        return {field.name: field.value for field in self.page("/post", id=post_id).xpath("//input[@type='hidden']")}

    def review(self, post_id, **changes):
        return self.request("/review", self.shown(post_id) | changes, id=post_id)


def serving(workspace, *options):
    """`xpose serve` with no model, which another process would otherwise load."""
    off = (*NO_FINDINGS, "embeddings.enabled")
    settings = [f"--set={name}=false" for name in off]
    return ReviewServer(workspace, *settings, "--set=excerpts.selector=lead", *options, command="serve")
