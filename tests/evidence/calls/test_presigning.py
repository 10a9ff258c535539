"""A copy of an image is in the user's bucket only while a call needs it."""

from urllib.parse import quote, urlsplit

import pytest
from aiohttp import web

from tests.evidence.calls.services import failure
from tests.evidence.calls.test_calls import live, posts  # noqa: F401
from tests.helpers import build_inline, rows
from tests.web_server import WebServer
from xpose_ray import SetupError
from xpose_ray.evidence.calls.image_access import PresignedCopies
from xpose_ray.evidence.search.settings import PresignSettings
from xpose_ray.evidence.stages import open_workspace

pytestmark = pytest.mark.slow


class Bucket(WebServer):
    def __init__(self):
        super().__init__(self._serve)
        self.objects, self.may_delete = {"/mine/lens/own.jpg"}, True

    async def _serve(self, request):
        await request.read()
        if request.method == "DELETE" and not self.may_delete:
            return web.Response(status=403)
        (self.objects.add if request.method == "PUT" else self.objects.discard)(request.path)
        return web.Response()

    @property
    def settings(self):
        return {"bucket_url": "s3://mine/lens", "endpoint_url": self.url, "region": "us-east-1"}


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "dummy-credential")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with Bucket() as bucket:
        yield bucket


@pytest.fixture
def build(posts, services, bucket):  # noqa: F811
    return lambda providers: build_inline(posts, live(services, "", providers) | {"search.presign": bucket.settings})


@pytest.mark.parametrize("fails", [False, True])
def test_each_call_finds_its_copy_and_none_is_left(build, workspace, services, bucket, fails):
    found = []

    def reply(seen):
        found.append(urlsplit(seen.query).path in bucket.objects and "X-Amz-Signature" in seen.query)
        return failure(400) if fails else None

    services.reply = reply
    services.link = lambda seen, rank: f"{services.url}/{rank}?image={quote(seen.query, safe='')}"
    build("serper,scrapingdog")
    assert (found, bucket.objects) == ([True] * 6, {"/mine/lens/own.jpg"})
    assert not any("dummy-credential" in url or "Signature" in url for url in rows("hits", workspace, "url"))


def test_a_build_with_nothing_to_do_deletes_what_a_killed_one_left(build, workspace, bucket):
    build("serper")
    PresignedCopies(PresignSettings(**bucket.settings), open_workspace(workspace).store).add(b"left")
    (next(workspace.glob("presigned/*")) / "own").touch()
    build("serper")
    assert bucket.objects == {"/mine/lens/own.jpg"}


def test_a_copy_that_cannot_be_deleted_stops_the_build_and_no_answer_is_lost(build, services, bucket):
    bucket.may_delete = False
    with pytest.raises(SetupError, match="Cannot delete the copies of images from s3://mine/lens"):
        build("serper")
    bucket.may_delete = True
    build("serper")
    assert (len(services.searches), bucket.objects) == (3, {"/mine/lens/own.jpg"})
