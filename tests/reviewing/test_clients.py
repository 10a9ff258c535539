"""One client of `xpose serve` cannot hurt another, and the page keeps up with the library."""

import asyncio
import base64
import io
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import openpyxl
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

import xpose_ray
from tests.helpers import picture, rows, write_csv
from tests.reviewing.newsroom import serving
from tests.reviewing.test_service import finished
from xpose_ray.reviewing.service import room
from xpose_ray.reviewing.service.checks import UNEXPECTED, Checks, Submission
from xpose_ray.sources.post_rows import Post

PHOTO = f"data:image/jpeg;base64,{base64.b64encode(picture()).decode()}"
FERRY = "Look at the ferry today!"


@pytest.fixture(scope="module")
def service(library):
    with serving(library, "--set=fetch.allow_private_addresses=true") as server:
        yield server


def checked(service, **post):
    return service.api("check", {"posts": [post]})[1]["posts"][0]


@pytest.mark.slow
def test_the_same_words_under_another_id_are_another_post(service):
    anna = {"id": "anna", "text": FERRY, "image": "data:image/png;base64,AAAA"}
    checked(service, **anna)
    service.api("posts/anna/review", {"note": "checked by phone"}, "PUT")
    assert checked(service, id="ben", text=FERRY, image=PHOTO)["post_id"] == "ben"
    assert checked(service, text=FERRY, image=PHOTO.replace("jpeg", "jpg"))["post_id"] == "ben"
    assert [checked(service, id="cleo", text=FERRY)[name] for name in ("post_id", "review")] == ["cleo", None]
    assert [checked(service, **anna)[name] for name in ("post_id", "review")] == ["anna", "checked by phone"]


@pytest.mark.slow
def test_a_silent_image_host_delays_only_its_client(service):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        post = {"text": "The ferry is slow.", "image": f"http://127.0.0.1:{silent.getsockname()[1]}/0.jpg"}
        _, job = service.api("check", {"posts": [post]}, Prefer="respond-async")
        with silent.accept()[0]:
            assert checked(service, text="The tram is quick.")["problems"] == []
            assert service.api(f"jobs/{job['id']}")[1]["status"] == "waiting"
    assert finished(service, job)["posts"][0]["problems"][0].startswith("image_not_downloaded")


@pytest.mark.slow
def test_a_post_too_long_for_a_cell_is_cut_and_marked(service):
    checked(service, id="long", text="\N{SPOUTING WHALE} ferry " * 4000)
    sheet = openpyxl.load_workbook(io.BytesIO(service.request("/results.xlsx").body)).active
    (text,) = [row[0] for row in sheet.values if row[-1] == "long"]
    assert text.endswith("have it whole]") and 32_760 < len(text.encode("utf-16-le")) / 2 <= 32_767


@pytest.mark.slow
def test_a_new_page_marks_its_post_and_the_button_brings_that_up_to_date(service, library, tmp_path):
    checked(service, id="goat", text="A goat was elected harbour master.")
    page = ["https://a.example/goat", "No goat was elected harbour master."]
    xpose_ray.import_data("pages", write_csv(tmp_path / "pages.csv", ["url", "text"], page), library)
    assert service.api("posts/goat")[1]["is_outdated"]
    assert "1 post out of date" in service.page("/").get_element_by_id("outdated").text_content()
    (post,) = finished(service, service.api("outdated", method="POST")[1])["posts"]
    assert page[1] in [quote["text"] for quote in post["excerpts"]]
    assert not service.api("posts/goat")[1]["is_outdated"]


@pytest.mark.slow
def test_the_api_and_the_page_remove_a_post_with_its_review(service, library):
    post = {"id": "a/b", "text": "Quorvane rode the comet."}
    job = finished(service, service.api("check", {"posts": [post]}, Prefer="respond-async")[1])
    service.api("posts/a%2Fb/review", {"note": "private"}, "PUT")
    asked = {"kind": "posts", "names": ["a/b"]}
    assert service.api("remove", asked | {"dry_run": True})[1]["rows"]["reviews"] == 1
    assert service.api("posts/a%2Fb")[0] == 200
    assert service.api("remove", asked)[1]["items"] == {"a/b": post["text"]}
    assert service.api("posts/a%2Fb")[0] == service.api("remove", asked | {"names": ["c"]})[0] == 404
    assert service.api(f"jobs/{job['id']}")[1]["posts"] == []

    checked(service, **post)
    assert service.api("posts/a%2Fb")[1]["review"]["note"] is None
    assert service.page("/post", id="a/b").xpath("//a[@href='/remove?kind=posts&name=a%2Fb']")
    assert post["text"] in service.page("/remove", kind="posts", name="a/b").text_content()
    assert service.request("/remove", {}, headers={}, kind="posts", name="a/b").status == 403
    assert "a/b" in rows("posts", library, "post_id")
    assert service.request("/remove", {}, kind="posts", name="a/b").html.findtext(".//h1") == "Removed"
    assert "a/b" not in rows("posts", library, "post_id")


@pytest.mark.slow
def test_health_says_why_checks_cannot_run_until_that_is_mended(workspace, tmp_path):
    (config := tmp_path / "settings.yaml").write_text("extends: cpu")
    with serving(workspace, "--config", str(config)) as server:
        config.write_text("extends: cpu\nserch: {}")
        assert server.api("check", {"posts": [{"text": FERRY}]})[0] == 409
        health = server.api("health")[1]
        assert not health["checks_posts"] and "no setting serch" in health["problem"]
        config.write_text("extends: cpu")
        assert server.api("health")[1]["checks_posts"]


def test_a_panic_fails_one_client_and_shows_in_health_until_the_next_check():
    class Panicking:
        def require_setup(self):
            pass

        def check(self, posts, downloads, on_progress):
            if any(post.text == "panic" for post in posts):
                raise BaseException
            return [{} for _ in posts]

    with ThreadPoolExecutor(1) as writer:
        checks = Checks(Panicking(), writer, lambda _: None)
        failure = checks.submit(Submission([Post("1", "panic")], {}, print)).exception(10)
        assert str(failure) == checks.problem() == UNEXPECTED
        assert checks.submit(Submission([Post("2", "calm")], {}, print)).result(10) == [{}]
        assert checks.problem() is None


def test_stalled_uploads_take_room_leave_some_for_small_ones_and_time_out(monkeypatch):
    monkeypatch.setattr(room, "MAX_SILENCE_S", 1)
    shared = room.Room()

    async def handle(request):
        return web.Response(body=await shared.read_body(request))

    async def statuses():
        async def send(size, body):
            reader, writer = await asyncio.open_connection(server.host, server.port)
            writer.write(f"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: {size}\r\n\r\n{body}".encode())
            status = int((await reader.readline()).split()[1])
            writer.close()
            return status

        async with RawTestServer(handle) as server:
            stalled = [asyncio.create_task(send(31 * 2**20, "{")) for _ in range(20)]
            await asyncio.wait(stalled, return_when=asyncio.FIRST_COMPLETED)
            return [await send(2, "{}"), *sorted(await asyncio.gather(*stalled)), await send(31 * 2**20, "{")]

    assert asyncio.run(statuses()) == [200, *[408] * 15, *[429] * 5, 408]


def test_too_many_posts_are_refused_until_some_have_ended():
    shared = room.Room()
    with ExitStack() as held:
        held.enter_context(shared.taken(1, room.MAX_WAITING_POSTS))
        with pytest.raises(web.HTTPTooManyRequests):
            held.enter_context(shared.taken(1, 1))
    with shared.taken(1, 1):
        assert shared.posts == 1
