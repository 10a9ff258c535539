"""Sequences in Chromium that could lose a review or a note, or give one that nobody meant."""

import time

import pytest
from playwright.sync_api import expect

import xpose_ray
from tests.ray_head import wait_until
from tests.reviewing.newsroom import ReviewServer, publish_verdicts, stored_review, write_jsonl

pytestmark = pytest.mark.slow

NOTE = "textarea[name=note]"
SAVES, PAGES = "**/review?*", "**/post?*"


@pytest.fixture
def stored(bulletins):
    return lambda *arguments: stored_review(bulletins[0], *arguments)


@pytest.fixture
def tab(page, server, posts):
    """Opens the test's first post in a new tab."""
    page.goto(server.link)

    def open_tab(post_id=posts[0], on=server):
        tab = page.context.new_page()
        tab.on("dialog", lambda dialog: dialog.accept())
        tab.goto(f"{on.origin}/post?id={post_id}")
        return tab

    return open_tab


def press_and_wait(tab, key):
    with tab.expect_response(SAVES) as reply:
        tab.keyboard.press(key)
    reply.value.finished()


def type_keys(tab, keys):
    """`⎋` is Escape."""
    for key in keys:
        tab.keyboard.press("Escape") if key == "⎋" else tab.keyboard.type(key)


def write_note(tab, text):
    tab.locator(NOTE).fill(text)
    press_and_wait(tab, "Escape")


def expect_post(tab, post_id):
    expect(tab.locator(".post .meta")).to_contain_text(post_id)


def expect_conflict(tab, saved, mine):
    expect(tab.locator("#conflict")).to_be_visible()
    expect(tab.locator("#conflict .saved")).to_contain_text(saved)
    expect(tab.locator("#conflict .mine")).to_contain_text(mine)


def eventually(tab, read, expected):
    """Waits through the browser, since its held requests move only while it is being called."""
    deadline = time.monotonic() + 15
    while read() != expected and time.monotonic() < deadline:
        tab.wait_for_timeout(100)
    assert read() == expected


class Delay:
    """Holds requests back until it is ended."""

    def __init__(self, tab, pattern):
        self._held = []
        tab.route(pattern, lambda route: route.continue_() if self._held is None else self._held.append(route))

    def end(self):
        held, self._held = self._held, None
        for route in held:
            route.continue_()


@pytest.mark.parametrize(
    ("choice", "kept"),
    [
        ("Keep both notes", "<b>First</b>\n\nSecond"),
        ("Replace it with mine", "Second"),
        ("Discard mine", "<b>First</b>"),
    ],
)
def test_a_second_tab_is_shown_both_notes(tab, stored, posts, choice, kept):
    first, second = tab(), tab()
    write_note(first, "<b>First</b>")
    write_note(second, "Second")
    assert stored(posts[0]) == (None, "<b>First</b>")
    expect_conflict(second, "<b>First</b>", "Second")
    second.get_by_role("button", name=choice).click()
    expect(second.locator(NOTE)).to_have_value(kept)
    eventually(second, lambda: stored(posts[0]), (None, kept))


def test_a_second_server_is_shown_both_verdicts(page, tab, bulletins, stored, posts):
    with ReviewServer(bulletins[0]) as other:
        page.goto(other.link)
        first, second = tab(), tab(on=other)
        press_and_wait(first, "2")
        press_and_wait(second, "1")
        assert stored(posts[0]) == ("false", None)
        expect_conflict(second, "false", "true")


def test_a_verdict_and_another_tabs_note_stand_together(tab, stored, posts):
    first, second = tab(), tab()
    write_note(first, "First")
    second.keyboard.press("1")
    eventually(second, lambda: stored(posts[0]), ("true", "First"))
    expect(second.locator(NOTE)).to_have_value("First")


@pytest.mark.parametrize("from_the_next_post", [False, True])
def test_undo_leaves_another_tabs_review(tab, stored, posts, from_the_next_post):
    first = tab()
    write_note(first, "First")
    write_note(tab(), "First, and second")
    if from_the_next_post:
        with first.expect_navigation():
            first.keyboard.press("j")
    with first.expect_response(SAVES):
        first.keyboard.press("u")
    assert stored(posts[0]) == (None, "First, and second")
    expect_conflict(first, "First, and second", "No verdict")


def test_undo_goes_back_through_a_tabs_own_changes(tab, stored, posts):
    only = tab()
    write_note(only, "Mine")
    only.keyboard.type("122")
    eventually(only, lambda: stored(posts[0]), ("false", "Mine"))
    for expected in [("true", "Mine"), (None, "Mine"), (None, None)]:
        only.keyboard.press("u")
        eventually(only, lambda: stored(posts[0]), expected)


@pytest.mark.parametrize("by_address", [False, True])
def test_going_back_does_not_bring_back_an_old_note(tab, server, stored, posts, by_address):
    only = tab()
    write_note(only, "Old")
    for key, post_id in [("j", posts[1]), ("k", posts[0])]:
        with only.expect_navigation():
            only.goto(f"{server.origin}/post?id={post_id}") if by_address else only.keyboard.press(key)
    write_note(only, "Old, and new")
    only.go_back()
    only.go_back()
    only.keyboard.press("1")
    eventually(only, lambda: stored(posts[0]), ("true", "Old, and new"))


@pytest.mark.parametrize("typed_early", ["n", "nold ph", "nold photo\n"])
def test_a_note_that_is_begun_before_the_next_post_opens_is_its_note(tab, stored, posts, typed_early):
    only = tab()
    delay = Delay(only, SAVES)
    only.keyboard.type(f"aj{typed_early}")
    with only.expect_navigation():
        delay.end()
    only.keyboard.type("nold photo\n".removeprefix(typed_early))
    eventually(only, lambda: [stored(post) for post in posts], [("false", None), (None, "old photo"), None])


def test_notes_for_several_posts_can_be_typed_ahead(tab, stored, posts):
    only = tab()
    delay = Delay(only, PAGES)
    type_keys(only, "jnone⎋jntw")
    delay.end()
    expect_post(only, posts[2])
    only.keyboard.type("o\n")
    eventually(only, lambda: [stored(post) for post in posts], [None, (None, "one"), (None, "two")])


def test_a_verdict_that_comes_before_its_post_waits_to_be_confirmed(tab, stored, posts):
    only = tab()
    delay = Delay(only, PAGES)
    only.keyboard.type("jaj")
    delay.end()
    expect(only.locator("#message")).to_contain_text("Not saved yet")
    expect_post(only, posts[1])
    expect_conflict(only, "No verdict", "false")
    assert [stored(post) for post in posts] == [None, None, None]
    press_and_wait(only, "a")
    assert [stored(post) for post in posts] == [None, ("false", None), None]
    expect(only.locator("#conflict")).to_be_hidden()


def test_an_unconfirmed_verdict_that_is_left_stays_listed(tab, stored, posts):
    only = tab()
    delay = Delay(only, PAGES)
    only.keyboard.type("jo")
    delay.end()
    expect_conflict(only, "No verdict", "true")
    leave_despite_conflict(only, posts[1])
    expect_post(only, posts[2])
    only.click("#unsaved a")
    only.get_by_role("button", name="Save mine").click()
    eventually(only, lambda: [stored(post) for post in posts], [None, ("true", None), None])


def test_typing_on_after_enter_stays_in_the_note(tab, stored, posts):
    only = tab()
    only.keyboard.type("anOld photo\n")
    eventually(only, lambda: stored(posts[0]), ("false", "Old photo"))
    type_keys(only, "also a 2019 joke⎋")
    eventually(only, lambda: stored(posts[0]), ("false", "Old photo\nalso a 2019 joke"))
    expect_post(only, posts[0])


def test_no_key_acts_behind_the_help(tab, stored, posts):
    only = tab()
    only.keyboard.type("?ajn")
    expect(only.locator("#keys")).to_be_visible()
    only.keyboard.press("?")
    press_and_wait(only, "3")
    press_and_wait(only, "u")
    assert [stored(post) for post in posts] == [(None, None), None, None]


def test_only_the_verdict_that_stands_is_highlighted(tab):
    only = tab()
    only.click("[data-key=a]")
    expect(only.locator("[data-key=a]")).to_have_attribute("aria-pressed", "true")
    only.keyboard.press("o")
    expect(only.locator(".verdicts :is([aria-pressed=true], :focus, .primary) kbd")).to_have_text(["o", "1"])
    expect(only.locator("#verdict")).to_contain_text("overrules the detector")


def test_a_name_is_given_once_and_goes_with_each_verdict(page, tab, server, stored, posts):
    first, second = tab(), tab()
    first.keyboard.press("a")
    expect(first.locator("#message")).to_contain_text("without a name")
    first.fill("#reviewer", "Zoë <b>")
    press_and_wait(first, "Enter")
    first.keyboard.press("j")
    expect_post(first, posts[1])
    press_and_wait(first, "o")
    assert [stored(post, "verdict, reviewer") for post in posts[:2]] == [("false", "Zoë <b>"), ("true", "Zoë <b>")]

    expect(second.locator("#reviewer")).to_have_value("Zoë <b>")
    second.fill("#reviewer", "Ben")
    second.keyboard.type("\no")
    expect_conflict(second, "Zoë <b>", "Ben")
    second.get_by_role("button", name="Replace it with mine").click()
    expect(second.locator("#verdict .reviewer")).to_have_text("Ben")
    press_and_wait(second, "u")
    assert stored(posts[0], "verdict, reviewer") == ("false", "Zoë <b>")

    page.goto(server.link)
    page.select_option("[name=reviewer]", "Zoë <b>")
    expect(page.locator(".by-reviewer")).to_have_text(["false by Zoë <b>", "true by Zoë <b>"])


def test_a_note_for_a_post_that_does_not_open_is_kept(tab, stored, posts):
    only = tab()
    only.route(PAGES, lambda route: None)
    with only.expect_request(PAGES):
        only.keyboard.type("jnold photo")
    only.goto("about:blank")
    expect_conflict(again := tab(posts[1]), "No verdict", "old photo")
    again.get_by_role("button", name="Save mine").click()
    eventually(again, lambda: stored(posts[1]), (None, "old photo"))


def test_agree_is_stored_with_the_verdict_that_was_shown(tab, server, bulletins, stored, posts):
    only = tab()
    publish_verdicts(bulletins[0], "second", {posts[0]: ("true", 0.1, None)})
    wait_until(lambda: b"<bdi>second</bdi>" in server.request("/post", id=posts[0]).body)
    press_and_wait(only, "a")
    assert stored(posts[0], "verdict, model, model_verdict") == ("false", "first", "false")
    expect(only.locator("#verdict")).to_contain_text("given before the latest check")
    expect(only.locator("#message")).to_contain_text("has been checked again")


@pytest.mark.parametrize("note", ["旧照片" * 2500, "long " * 3000 + "end"], ids=["chinese", "pasted"])
def test_a_long_note_is_saved_whole(tab, stored, posts, note):
    only = tab()
    only.keyboard.press("n")
    only.keyboard.insert_text(note)
    only.keyboard.press("Enter")
    eventually(only, lambda: stored(posts[0], "length(note)"), (len(note),))


def test_a_note_that_is_too_long_is_neither_cut_nor_dropped(tab, stored, posts):
    only, note = tab(), "word " * 7000
    only.keyboard.press("n")
    only.keyboard.insert_text(note)
    type_keys(only, "⎋1")
    eventually(only, lambda: stored(posts[0]), ("true", None))
    expect(only.locator("#message")).to_contain_text("35,000 characters")
    only.reload()
    expect(only.locator(NOTE)).to_have_value(note)


def test_a_half_typed_note_outlasts_its_tab(page, tab, stored, posts):
    only = tab()
    only.route(SAVES, lambda route: route.abort())
    only.keyboard.type("nHalf a thou")
    only.goto("about:blank")
    eventually(page, lambda: stored(posts[0]), (None, "Half a thou"))


def test_a_save_whose_reply_is_lost_is_no_conflict_and_can_be_undone(tab, stored, posts):
    only = tab()
    only.route(SAVES, lambda route: (route.fetch(), route.abort()), times=1)
    only.keyboard.press("1")
    expect(only.locator("#verdict .large")).to_have_text("true")
    only.keyboard.press("u")
    eventually(only, lambda: stored(posts[0]), (None, None))


def leave_despite_conflict(tab, post_id):
    tab.keyboard.press("j")
    expect(tab.locator("#message")).to_contain_text("Not saved yet")
    expect(tab.locator("main")).not_to_have_attribute("inert", "")
    expect_post(tab, post_id)
    tab.keyboard.press("j")


def test_a_conflict_that_is_left_stays_listed_until_its_post_is_opened(tab, stored, posts):
    first, second = tab(), tab()
    write_note(first, "First")
    write_note(second, "Second")
    assert stored(posts[0]) == (None, "First")
    leave_despite_conflict(second, posts[0])
    # The tab that shows the post lists it too, and does not take it away.
    for each in (first, second):
        expect(each.locator("#unsaved")).to_contain_text("Second")
    expect(first.locator("#conflict")).to_be_hidden()
    second.locator("#unsaved a").click()
    expect_conflict(second, "First", "Second")
    expect(second.locator("#unsaved")).to_be_hidden()


def test_a_note_outlasts_the_replacement_of_its_post(tab, server, bulletins, posts, tmp_path):
    only = tab()
    edited = write_jsonl(tmp_path / "edited.jsonl", [{"id": posts[0], "text": "Edited since", "language": "en"}])
    xpose_ray.import_data("posts", edited, bulletins[0], overrides={"imports.replace": True})
    wait_until(lambda: b"Edited since" in server.request("/post", id=posts[0]).body)
    write_note(only, "About the old text")
    only.reload()
    expect(only.locator(NOTE)).to_have_value("About the old text")
    expect_conflict(only, "No verdict", "About the old text")


def test_a_save_waits_for_a_restarted_server_and_its_new_token(page, tab, bulletins, stored, posts):
    with ReviewServer(bulletins[0]) as stopped:
        page.goto(stopped.link)
        only = tab(on=stopped)
        stopped.process.kill()
    only.keyboard.type("1nMeanwhile\n")
    expect(only.locator("#message")).to_contain_text("Not saved")
    with ReviewServer(bulletins[0], port=stopped.port) as restarted:
        page.goto(restarted.link)
        eventually(only, lambda: stored(posts[0]), ("true", "Meanwhile"))


def test_a_held_key_does_not_type_itself_into_the_note(tab):
    only = tab()
    for _ in range(3):
        only.keyboard.down("n")
    only.keyboard.up("n")
    only.keyboard.type("nnote")
    assert only.locator(NOTE).input_value() == "nnote"


def test_an_input_methods_word_survives_the_opening_of_the_next_post(tab, stored, posts):
    only = tab()
    delay, devtools = Delay(only, SAVES), only.context.new_cdp_session(only)
    only.keyboard.type("ajn")
    devtools.send("Input.imeSetComposition", {"text": "jiu", "selectionStart": 3, "selectionEnd": 3})
    with only.expect_navigation():
        delay.end()
    only.keyboard.insert_text("旧")
    only.keyboard.insert_text("照片")
    only.keyboard.press("Enter")
    eventually(only, lambda: stored(posts[1]), (None, "旧照片"))
