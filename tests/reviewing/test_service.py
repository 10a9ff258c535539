"""`xpose serve`, as programs use it."""

import base64
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from prometheus_client.parser import text_string_to_metric_families
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

import xpose_ray
from tests.commands.check.shared import DAM
from tests.helpers import DEMO, picture, rows
from tests.ray_head import wait_until
from tests.reviewing.newsroom import serving
from xpose_ray.evidence.stages import open_workspace

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service(library):
    with serving(library) as server:
        yield server


def finished(service, job):
    wait_until(lambda: service.api(f"jobs/{job['id']}")[1]["status"] in ("done", "failed"), 120)
    return service.api(f"jobs/{job['id']}")[1]


def test_a_post_is_checked_read_listed_reviewed_and_taken_away(service, library, tmp_path):
    image = f"data:image/jpeg;base64,{base64.b64encode((DEMO / 'images/flood.jpg').read_bytes()).decode()}"
    status, reply = service.api(
        "check", {"posts": [{"id": "a/1", "text": DAM, "image": image, "posted_at": "2025-03-14"}]}
    )
    (post,) = reply["posts"]
    assert (status, post["post_id"], post["facts"][0]["published_at"][:10]) == (200, "a/1", "2019-11-08")
    assert service.api("posts/a%2F1")[1]["excerpts"]
    assert [listed["post_id"] for listed in service.api("posts?q=Quillon")[1]["posts"]] == ["a/1"]

    status, review = service.api("posts/a%2F1/review", {"verdict": "misleading", "note": "=1+1"}, "PUT")
    assert service.api("posts/a%2F1/review", {"verdict": "unsure"}, "PUT")[0] == 409
    assert service.api("posts/a%2F1/review", {"note": "=2+2", "version": review["version"]}, "PUT")[0] == 200

    (tmp_path / "results.xlsx").write_bytes(service.request("/results.xlsx").body)
    header, *cells = openpyxl.load_workbook(tmp_path / "results.xlsx").active.rows
    (row,) = [dict(zip((c.value for c in header), own, strict=True)) for own in cells if own[-1].value == "a/1"]
    verdict, note = row["Reviewer's verdict"], row["Reviewer's note"]
    assert (verdict.value, note.value, note.data_type) == ("misleading", "=2+2", "s")
    assert row["Main source"].hyperlink.target == row["Main source"].value and not row["Post"].hyperlink

    assert xpose_ray.export("claim-reviews", tmp_path / "reviews.json", library) == 1
    (published,) = json.loads((tmp_path / "reviews.json").read_text())
    assert (published["claimReviewed"], published["reviewRating"]["alternateName"]) == (DAM, "misleading")
    assert "2+2" not in json.dumps(published)


@pytest.mark.parametrize(
    ("body", "status", "why"),
    [
        ({"posts": [{"text": "A", "image": "/etc/hostname"}]}, 400, "never a path"),
        ({"posts": [{"text": "A", "image": ["file:///etc/hostname"]}]}, 400, "never a path"),
        ({"posts": [{"text": " "}]}, 400, "neither a text nor an image"),
        ({"posts": [{"text": "A", "posted_at": "soon"}]}, 400, "cannot read 'soon' as a date"),
        ({"posts": [{"txt": "A"}]}, 400, "posts.0.txt"),
        (b"{", 400, "Invalid JSON"),
        ({"posts": [{"text": "A"}] * 2001}, 413, "2,000 posts"),
    ],
)
def test_a_bad_request_is_told_why(service, body, status, why):
    found, reply = service.api("check", body)
    assert found == status and why in reply["error"]


def test_the_token_is_needed_and_another_site_is_refused(service):
    assert service.api("health", Authorization="Bearer wrong")[0] == 401
    assert service.api("check", {"posts": [{"text": "A"}]}, Origin="http://other.example")[0] == 403
    assert service.api("health")[1]["checks_posts"]


def test_metrics_need_the_token_and_count_posts_and_requests_without_naming_them(service):
    def scrape(token):
        return service.request("/metrics", headers={"Cookie": "", "Authorization": f"Bearer {token}"})

    def total(reply, name, **labels):
        samples = (each for family in text_string_to_metric_families(reply.body.decode()) for each in family.samples)
        return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())

    before = scrape(token := service.link.partition("token=")[2])
    assert scrape("wrong").status == 401
    service.api("check", {"posts": [{"text": "A moose is mayor."}, {"text": "A goose is mayor."}]})
    service.api("posts/private-id")
    after = scrape(token)
    for name, labels, growth in [
        ("xpose_checked_posts_total", {}, 2),
        ("xpose_request_seconds_count", {"route": "/api/check", "status": "200"}, 1),
        ("xpose_request_seconds_count", {"route": "/api/posts/{post_id}", "status": "404"}, 1),
        ("xpose_request_seconds_count", {"route": "/metrics", "status": "401"}, 1),
    ]:
        assert total(after, name, **labels) - total(before, name, **labels) == growth, labels
    assert b"private-id" not in after.body and b"\nxpose_waiting_posts " in after.body


def test_an_uploaded_table_becomes_a_job_and_cannot_name_the_servers_files(service, tmp_path):
    (tmp_path / "private.jpg").write_bytes(picture())
    table = f"text,image\nThe comet is here,{tmp_path / 'private.jpg'}\n" + "".join(f"Comet {n},\n" for n in range(17))
    status, job = service.api("files?name=../posts.csv", table.encode())
    first, *others = finished(service, job)["posts"]
    assert (status, [post["text"] for post in others]) == (202, [f"Comet {n}" for n in range(17)])
    assert first["problems"][0].startswith("image_is_a_path")


def test_while_a_build_has_the_workspace_the_answer_says_so(service, library):
    with open_workspace(library).writing():
        status, reply = service.api("check", {"posts": [{"text": "Is anyone there?"}]})
    assert status == 409 and "is writing to this workspace" in reply["error"]


def test_of_200_checks_at_once_none_is_lost_or_doubled_and_they_are_batched(service, library):
    def ask(number):
        post = {"text": f"Tram {number} is late.", "id": f"same-{number % 100}" if number % 50 == 0 else None}
        return service.api("check", {"posts": [post]})[1]["posts"][0]

    runs = open_workspace(library).manifest.runs
    with ThreadPoolExecutor(200) as clients:
        posts = list(clients.map(ask, range(200)))
    assert [post["text"] for post in posts] == [f"Tram {number} is late." for number in range(200)]
    stored = {row["post_id"]: row["text"] for row in rows("posts", library) if row["text"].startswith("Tram ")}
    assert stored == {post["post_id"]: post["text"] for post in posts} and len(stored) == 200
    assert open_workspace(library).manifest.runs - runs < 50


def test_a_server_that_was_killed_during_a_check_opens_clean(library, workspace):
    shutil.copytree(library, workspace)
    posts = {"posts": [{"text": f"Whale {number} is purple."} for number in range(40)]}
    with serving(workspace) as server:
        _, job = server.api("check", posts)
        wait_until(lambda: server.api(f"jobs/{job['id']}")[1]["step"], 60)
        server.process.kill()
    with serving(workspace) as server:
        assert len(finished(server, server.api("check", posts)[1])["posts"]) == 40
    assert sum(text.startswith("Whale ") for text in rows("posts", workspace, "text")) == 40


def on_loopback(value):
    """A made-up web address must not be asked for."""
    if isinstance(value, dict):
        return {name: on_loopback(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(on_loopback, value))
    return "http://127.0.0.1:9/" if isinstance(value, str) and value.lower().startswith("http") else value


def test_schemathesis_finds_no_server_error_and_no_reply_that_is_not_described(service):
    headers = {"Authorization": f"Bearer {service.link.partition('token=')[2]}"}
    schema = schemathesis.openapi.from_dict(service.api("openapi.json")[1])
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) == 10
    for operation in operations:
        for mode in schemathesis.GenerationMode:
            if mode.name == "NEGATIVE" and operation.path in ("/api/health", "/api/files", "/api/outdated", "/metrics"):
                continue

            @settings(max_examples=20, suppress_health_check=list(HealthCheck))
            @given(operation.as_strategy(mode))
            def ask(case):
                case.body = on_loopback(case.body)
                described = [not_a_server_error, status_code_conformance, response_schema_conformance]
                case.call_and_validate(service.origin, headers=headers, checks=described, timeout=120)

            ask()
