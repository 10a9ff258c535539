"""Finding one's way round the queue."""

import pytest
from playwright.sync_api import expect

from tests.reviewing.newsroom import FLOOD, ReviewServer
from tests.reviewing.test_in_chromium import PHONE

pytestmark = pytest.mark.slow


def test_k_returns_to_the_post_just_reviewed_and_q_to_the_next_that_matches(page, server, bulletins):
    post_id = bulletins[1].pop(60)
    page.goto(server.link)
    page.goto(f"{server.origin}/post?reviewed=no&id={post_id}")
    text = page.inner_text(".post-text")
    page.keyboard.press("1")
    expect(page.locator("#verdict")).to_be_visible()
    page.keyboard.press("j")
    expect(page.locator(".post-text")).not_to_have_text(text)
    following = page.inner_text(".post-text")
    page.keyboard.press("k")
    expect(page.locator(".post-text")).to_have_text(text)
    page.keyboard.press("q")
    expect(page.locator(".entry a:focus")).to_have_text(following)
    expect(page.locator(".entry", has_text=text)).to_have_count(0)
    expect(page.locator(".entry.current")).to_be_in_viewport()


def test_on_a_phone_nothing_covers_the_links_and_a_tick_can_be_hit(page, newsroom):
    with ReviewServer(newsroom) as server:
        page.set_viewport_size(PHONE)
        page.goto(server.link)
        box = page.locator(".tick").first.bounding_box()
        assert min(box["width"], box["height"]) >= 44
        with page.expect_navigation():
            page.click(f"text={FLOOD}")
        page.click("[data-key=a]")
        expect(page.locator("#message")).to_contain_text("Saved")
        assert page.locator("#message").bounding_box()["y"] >= page.locator(".masthead").bounding_box()["height"]

        page.goto(f"{server.origin}/post?id=none")
        with page.expect_navigation():
            page.click("text=Back to the queue")
        page.click("[aria-expanded]")
        page.select_option("[name=review]", "false")
        expect(page.locator(".entry")).to_have_count(1)
