"""Checking from the page, and finding one's way round the queue."""

import base64
import re

import pytest
from playwright.sync_api import expect

import xpose_ray
from tests.commands.check.shared import DAM
from tests.helpers import DEMO, as_options, write_csv
from tests.reviewing.newsroom import FLOOD, ReviewServer, serving
from tests.reviewing.test_in_chromium import PHONE
from tests.sites import LEAD, ON_LOOPBACK, Site
from tests.sources.test_clips import film, shots

pytestmark = pytest.mark.slow

GIVE_PHOTO = """(target, [kind, photo]) => {
    const data = new DataTransfer();
    data.items.add(new File([Uint8Array.from(atob(photo), (c) => c.charCodeAt(0))], "a.jpg", { type: "image/jpeg" }));
    const event = kind === "drop" ? new DragEvent(kind, { dataTransfer: data, bubbles: true })
        : new ClipboardEvent(kind, { clipboardData: data, bubbles: true });
    target.dispatchEvent(event);
}"""


def test_a_link_an_image_address_and_a_clip_from_the_page(page, workspace, tmp_path):
    xpose_ray.import_data("pages", DEMO / "pages", workspace)
    with Site() as site, serving(workspace, *as_options(ON_LOOPBACK)) as server:
        page.goto(server.link)
        page.keyboard.press("c")
        page.fill("[name=text]", f"{site.url}/closed/1")
        page.click("#check .primary")
        expect(page.locator("#progress")).to_contain_text("robots.txt does not allow it")
        page.fill("[name=text]", f" {site.url}/short\n")
        page.click("#check .primary")
        expect(page.locator(".post-details")).to_contain_text(LEAD)
        expect(page.locator(f".post-details a[href='{site.url}/dam']")).to_have_count(1)
        expect(page.locator(".photo-history")).to_contain_text("5 years before the post")

        page.keyboard.press("c")
        table = write_csv(tmp_path / "posts.csv", ["text", "image"], ["A whale", f"{site.url}/whale.jpg"])
        page.set_input_files("[name=table]", table)
        page.click("#upload button")
        expect(page.locator(".entry img")).to_have_count(2)
        assert server.api("check", {"posts": [{"link": f"{site.url}/dam", "text": DAM}]})[0] == 400

        page.keyboard.press("c")
        page.set_input_files("[name=photos]", {"name": "a.mp4", "mimeType": "video/mp4", "buffer": film(shots(1, 2))})
        expect(page.locator(".previews video")).to_have_count(1)
        page.click("#check .primary")
        expect(page.locator(".images figcaption")).to_have_count(2)


def test_from_an_empty_workspace_to_a_checked_post_and_a_spreadsheet(page, workspace, tmp_path):
    with serving(workspace) as server:
        page.goto(server.link)
        expect(page.locator(".empty-library")).to_contain_text("add pages or fact-checks")
        page.click("text=Check the first one.")
        page.fill("[name=text]", DAM)
        page.click("#check .primary")
        expect(page.locator(".by-hand a").first).to_have_attribute("href", re.compile("q=The%20Tarn%20dam"))

        xpose_ray.import_data("pages", DEMO / "pages", workspace)
        page.keyboard.press("c")
        page.fill("[name=text]", DAM)
        for kind in ("drop", "paste"):
            photo = base64.b64encode((DEMO / "images/whale.jpg").read_bytes()).decode()
            page.locator("[name=text]").evaluate(GIVE_PHOTO, [kind, photo])
        page.set_input_files("[name=photos]", DEMO / "images/flood.jpg")
        expect(page.locator(".previews img")).to_have_count(3)
        for _ in range(2):
            page.locator(".previews button").first.click()
        page.fill("[name=posted_at]", "2025-03-14")
        page.click("#check .primary")
        expect(page.locator(".photo-history")).to_contain_text("5 years before the post")
        expect(page.locator(".images img")).to_have_count(1)

        page.keyboard.press("c")
        page.set_input_files("[name=table]", write_csv(tmp_path / "posts.csv", ["text"], ["A whale"], ["A comet"]))
        page.click("#upload button")
        expect(page.locator(".entry")).to_have_count(4)
        with page.expect_download() as download:
            page.click("button:text('CSV')")
        assert "A comet" in download.value.path().read_text("utf-8-sig")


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


def test_a_post_is_brought_up_to_date_and_its_page_removed(page, workspace, tmp_path):
    xpose_ray.import_data("pages", DEMO / "pages", workspace)
    with serving(workspace) as server:
        server.api("check", {"posts": [{"id": "goat", "text": "Goats elected"}]})
        story = write_csv(tmp_path / "pages.csv", ["url", "text"], ["https://a.example/b", "No goat was elected."])
        xpose_ray.import_data("pages", story, workspace)
        page.goto(server.link)
        page.goto(f"{server.origin}/post?id=goat")
        page.click("text=Bring up to date")
        expect(page.locator(".quote")).to_contain_text("No goat was elected.")
        expect(page.locator("#outdated")).to_have_count(0)
        page.click("text=Remove the page")
        page.click("button:text('Remove')")
        expect(page.locator("h1")).to_have_text("Removed")
        page.keyboard.press("q")
        expect(page.locator(".entry")).to_contain_text("Out of date")
