import pytest
from playwright.sync_api import expect

import xpose_ray
from tests.helpers import rows
from tests.ray_head import wait_until
from tests.reviewing.newsroom import ARABIC, CHINESE, FLOOD, FLOOD_QUOTE, MARKUP, ODD_ID, ReviewServer
from xpose_ray.evidence.stages import open_workspace

pytestmark = pytest.mark.slow

PHONE = {"width": 360, "height": 740}


def go(page, key, text):
    with page.expect_navigation():
        page.keyboard.press(key)
    expect(page.locator(".post-text")).to_have_text(text)


def judge(page, key, standing):
    page.keyboard.press(key)
    expect(page.locator("#standing")).to_have_text(standing)


def standings(workspace):
    found = open_workspace(workspace).query("SELECT post_id, verdict, note FROM latest_reviews").to_pylist()
    return {row["post_id"]: (row["verdict"], row["note"]) for row in found}


def test_review_by_keyboard_and_restart(page, newsroom):
    note = "<b>Old</b> photo 👀 旧照片 صورة"
    with ReviewServer(newsroom, XPOSE_REVIEW_TOKEN="fixed") as server:
        page.goto(server.link)
        expect(page.locator(".entry")).to_have_count(9)
        page.keyboard.press("j")
        go(page, "Enter", FLOOD)
        expect(page.locator("mark").first).to_have_text(FLOOD_QUOTE)
        judge(page, "a", "Agreed: false")
        page.keyboard.press("n")
        page.keyboard.type(note)
        page.keyboard.press("Enter")

        go(page, "j", "Archive picture of the harbour, años ago")
        expect(page.locator("#standing")).to_have_text("Not reviewed")
        go(page, "j", MARKUP)
        assert page.evaluate("window.ran") is None
        judge(page, "o", "Overruled: true")

        go(page, "j", CHINESE)
        expect(page.locator(".images img")).to_have_js_property("naturalWidth", 96)
        page.keyboard.press("a")
        expect(page.locator("#message")).to_contain_text("The model took no side")
        judge(page, "1", "Reviewed: true")
        judge(page, "3", "Reviewed: unsure")
        judge(page, "u", "Reviewed: true")

        # Moving on at once must not lose the review, and undo goes back to its post.
        page.keyboard.press("2")
        go(page, "j", ARABIC)
        assert standings(newsroom)["stadium"] == ("false", None)
        assert page.locator(".post-text").evaluate("text => getComputedStyle(text).direction") == "rtl"
        go(page, "u", CHINESE)
        expect(page.locator("#standing")).to_have_text("Reviewed: true")
        server.process.kill()

    page.keyboard.press("2")
    expect(page.locator("#message")).to_contain_text("Not saved")
    expect(page.locator("#standing")).to_have_text("Reviewed: true")

    with ReviewServer(newsroom, port=server.port, XPOSE_REVIEW_TOKEN="fixed") as server:
        judge(page, "2", "Reviewed: false")
        assert standings(newsroom) == {"flood": ("false", note), ODD_ID: ("true", None), "stadium": ("false", None)}
        page.goto(f"{server.origin}/post?id=flood")
        expect(page.locator("textarea")).to_have_value(note)
        page.goto(server.link)
        with page.expect_navigation():
            page.select_option("[name=reviewed]", "yes")
        expect(page.locator(".entry")).to_have_count(3)


def test_an_undo_is_shown_however_slowly_its_post_opens(page, newsroom):
    def answer_after_a_retry(route):
        fetched = route.fetch()
        page.wait_for_timeout(2500)
        route.fulfill(response=fetched)

    with ReviewServer(newsroom) as server:
        page.goto(server.link)
        page.goto(f"{server.origin}/post?id=stadium")
        judge(page, "2", "Reviewed: false")
        go(page, "j", ARABIC)
        page.route("**/post?id=stadium*", answer_after_a_retry)
        go(page, "u", CHINESE)
        expect(page.locator("#standing")).to_have_text("Not reviewed")


@pytest.mark.usefixtures("head")
def test_a_model_that_is_trained_on_reviews_reaches_the_page(page, newsroom):
    with ReviewServer(newsroom) as server:
        for post_id, verdict in {"flood": "false", ODD_ID: "true", "stadium": "false"}.items():
            server.review(post_id, verdict=verdict)
        page.goto(server.link)
        # The usual tenth of seven posts would leave none to test on.
        settings = {"data.reviews": True, "data.test_share": 0.3}
        model = xpose_ray.train(newsroom, name="retrained", overrides=settings, quiet=True)
        labelled = sum(label is not None for label in rows("posts", newsroom, "label"))
        assert sum(model.card["data"]["posts"].values()) == labelled + 3
        xpose_ray.evaluate(newsroom, model="retrained", quiet=True)
        wait_until(lambda: b"retrained" in server.request("/post", id="flood").body)
        page.goto(f"{server.origin}/post?id=flood")
        expect(page.locator(".verdict")).to_contain_text("retrained")
        expect(page.locator(".choices [aria-pressed=true]")).to_have_attribute("value", "false")


def test_ticks_from_several_searches_make_one_report(page, untouched, tmp_path):
    page.goto(untouched.link)
    for words in ("zeppelin", "体育场"):
        page.keyboard.press("/")
        page.locator("[name=q]").fill(words)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        page.keyboard.press("j")
        page.keyboard.press("x")
    with page.expect_download() as download:
        page.get_by_role("button", name="Report on 2 ticked").click()
    download.value.save_as(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".post-text")).to_have_text([MARKUP, CHINESE])
    assert page.evaluate("[window.ran, ...[...document.images].map(image => image.naturalWidth)]") == [None, 96, 96]


@pytest.mark.parametrize("path", ["/", "/post?id=flood", "/post?id=bridge", "/overview"])
def test_nothing_runs_off_the_side_of_a_phone(page, untouched, path):
    page.set_viewport_size(PHONE)
    page.goto(untouched.link)
    page.goto(untouched.origin + path)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
