"""The server's side of losing no review."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from tests.helpers import rows
from tests.ray_head import wait_until
from tests.reviewing.newsroom import publish_verdicts, stored_review
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.reviewing.reviews import MAX_NAME_CHARS, MAX_NOTE_CHARS, ReviewConflictError, Reviews

FIRST_MODEL = {"model": "first", "verdict": "false"}


def save(server, post_id, form):
    reply = server.request("/review", form, {"Origin": server.origin, "Accept": "application/json"}, id=post_id)
    return reply.status, json.loads(reply.body)["review"]


def identity(workspace, post_id):
    return next(post for post in rows("posts", workspace) if post["post_id"] == post_id)


@pytest.mark.parametrize("left_out", ["content_id", "version", "model", "model_verdict"])
def test_a_save_must_name_what_its_page_showed(server, bulletins, posts, left_out):
    form = server.shown(posts[0]) | {"verdict": "true"}
    del form[left_out]
    assert server.request("/review", form, id=posts[0]).status == 400
    assert stored_review(bulletins[0], posts[0]) is None


def test_a_save_over_an_unseen_review_is_refused_with_both_versions(server, bulletins, posts):
    stale = server.shown(posts[0])
    _, first = save(server, posts[0], stale | {"verdict": "false", "note": "First"})
    assert save(server, posts[0], stale | {"note": "Second"}) == (409, first)
    without_script = server.request("/review", stale | {"verdict": "true", "note": "Second"}, id=posts[0])
    assert without_script.status == 409
    assert without_script.body.decode().endswith("Saved now: false\nFirst\n\nYours: true\nSecond")
    assert stored_review(bulletins[0], posts[0]) == ("false", "First")


def test_a_save_that_is_sent_twice_is_stored_once(server, bulletins, posts):
    form = server.shown(posts[0]) | {"verdict": "true", "save_id": "once"}
    first, again = save(server, posts[0], form), save(server, posts[0], form)
    assert first == again == (200, first[1])
    assert rows("reviews", bulletins[0], "post_id").count(posts[0]) == 1


def test_of_servers_that_save_at_once_only_one_succeeds(bulletins, posts):
    servers, post, start = (
        [Reviews(open_workspace(bulletins[0])) for _ in range(4)],
        identity(bulletins[0], posts[0]),
        Barrier(4),
    )

    def try_to_save(number):
        start.wait()
        try:
            return servers[number].save(post, {"note": f"From {number}"}, FIRST_MODEL)["note"]
        except ReviewConflictError as conflict:
            return conflict.standing["note"]

    with ThreadPoolExecutor(4) as threads:
        (note,) = set(threads.map(try_to_save, range(4)))
    assert stored_review(bulletins[0], posts[0]) == (None, note)
    assert rows("reviews", bulletins[0], "post_id").count(posts[0]) == 1


def test_a_review_replaces_one_from_a_clock_that_is_ahead(bulletins, posts):
    workspace, post = open_workspace(bulletins[0]), identity(bulletins[0], posts[0])
    workspace.append("review-2999", "reviews", [{"post_id": posts[0], "content_id": post["content_id"], "note": "Old"}])
    reviews = Reviews(workspace)
    reviews.save(post, {"note": "New"}, FIRST_MODEL, reviews.standing(post)["commit_id"])
    assert stored_review(bulletins[0], posts[0]) == (None, "New")


def test_an_agreement_outlasts_a_new_verdict_and_a_later_note(server, bulletins, posts):
    shown = server.shown(posts[0])
    publish_verdicts(bulletins[0], "second", {posts[0]: ("true", 0.1, None)})
    wait_until(lambda: server.shown(posts[0])["model"] == "second")
    save(server, posts[0], shown | {"verdict": "false"})
    server.review(posts[0], note="Later")
    assert stored_review(bulletins[0], posts[0], "verdict, model, model_verdict") == ("false", "first", "false")
    for reply in server.request("/post", id=posts[0]), server.request("/report", {"post": posts[0]}):
        assert reply.html.find_class("remark")[0].text == "given before the latest check"


def test_a_verdict_keeps_its_reviewer_and_no_name_can_cost_it(server, bulletins, posts):
    for changes, expected in [
        ({"note": "Old photo?", "reviewer": "Ben"}, (None, "Ben")),
        ({"verdict": "false", "reviewer": " Ana\n<b>Ruiz</b> "}, ("false", "Ana <b>Ruiz</b>")),
        ({"note": "Old photo", "reviewer": "Ben"}, ("false", "Ana <b>Ruiz</b>")),
        ({"verdict": "true"}, ("true", None)),
        ({"verdict": "false", "reviewer": "x" * 1000}, ("false", "x" * MAX_NAME_CHARS)),
        ({"verdict": "", "note": "", "reviewer": "Ben"}, (None, None)),
    ]:
        assert server.review(posts[0], **changes).status == 303
        assert stored_review(bulletins[0], posts[0], "verdict, reviewer") == expected


def test_a_note_is_stored_whole_or_refused(server, bulletins, posts):
    longest = "𠮷" * MAX_NOTE_CHARS
    assert server.review(posts[0], note=longest).status == 303
    assert server.review(posts[0], note=f"{longest}!").status == 400
    assert stored_review(bulletins[0], posts[0]) == (None, longest)


@pytest.mark.parametrize(("form", "has_note"), [({}, False), ({"notes": "on"}, True)])
def test_a_downloaded_report_has_notes_only_if_asked(server, posts, form, has_note):
    server.review(posts[0], note="Our source is the harbour master")
    assert (b"harbour master" in server.request("/report", {"post": posts[0], **form}).body) == has_note
