import pytest
from playwright.sync_api import expect

import xpose_ray
from tests.helpers import rows
from tests.ray_head import wait_until
from tests.reviewing.newsroom import ARABIC, CHINESE, FLOOD, FLOOD_QUOTE, MARKUP, ODD_ID, POSTS, ReviewServer
from xpose_ray.evidence.stages import open_workspace

pytestmark = pytest.mark.slow

PHONE = {"width": 360, "height": 740}
VERDICT = "#verdict .large"
SMALL_TARGETS = """() => [...document.querySelectorAll("a[href], button, input, select, textarea, summary")]
    .filter((target) => target.checkVisibility())
    .map((target) => target.closest(".tick, #downloads label") ?? target.closest(".entry, .result, #jobs li") ?? target)
    .filter((target) => target.getBoundingClientRect().height < 43.5
        || (target.matches("button, .button") && target.scrollWidth > target.clientWidth))
    .map((target) => target.outerHTML)"""


def assert_fits_a_phone(page):
    """Nothing is wider than the screen, no target is too small for a finger, and no button's words spill out."""
    before = page.viewport_size
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], page.url
    assert page.evaluate(SMALL_TARGETS) == [], page.url
    page.set_viewport_size(before)


def go(page, key, text):
    with page.expect_navigation():
        page.keyboard.press(key)
    expect(page.locator(".post-text")).to_have_text(text)


def judge(page, key, verdict):
    page.keyboard.press(key)
    expect(page.locator(VERDICT)).to_have_text(verdict)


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
        judge(page, "a", "false")
        page.keyboard.press("n")
        page.keyboard.type(note)
        page.keyboard.press("Escape")

        go(page, "j", "Archive picture of the harbour, años ago")
        expect(page.locator(VERDICT)).to_have_text("")
        go(page, "j", MARKUP)
        assert page.evaluate("window.ran") is None
        judge(page, "o", "true")

        go(page, "j", CHINESE)
        expect(page.locator(".images img")).to_have_js_property("naturalWidth", 96)
        page.keyboard.press("a")
        expect(page.locator("#message")).to_contain_text("The detector takes no side")
        judge(page, "1", "true")
        judge(page, "3", "unsure")
        judge(page, "u", "true")

        # Moving on at once must not lose the review, and undo goes back to its post.
        page.keyboard.press("2")
        go(page, "j", ARABIC)
        assert standings(newsroom)["stadium"] == ("false", None)
        assert page.locator(".post-text").evaluate("text => getComputedStyle(text).direction") == "rtl"
        go(page, "u", CHINESE)
        expect(page.locator(VERDICT)).to_have_text("true")
        server.process.kill()

    page.keyboard.press("2")
    expect(page.locator("#message")).to_contain_text("Not saved")
    expect(page.locator(VERDICT)).to_have_text("true")

    with ReviewServer(newsroom, port=server.port, XPOSE_REVIEW_TOKEN="fixed") as server:
        judge(page, "2", "false")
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
        judge(page, "2", "false")
        go(page, "j", ARABIC)
        page.route("**/post?id=stadium*", answer_after_a_retry)
        go(page, "u", CHINESE)
        expect(page.locator(VERDICT)).to_have_text("")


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
        expect(page.locator(".detector")).to_contain_text("retrained")
        expect(page.locator(".choices [aria-pressed=true]")).to_have_attribute("value", "false")


def test_ticks_from_several_searches_make_one_report(page, untouched, tmp_path):
    page.goto(untouched.link)
    for words in ("zeppelin", "体育场"):
        page.keyboard.press("/")
        page.locator("[name=q]").fill(words)
        page.keyboard.type("\njx")
        expect(page.locator(".entry input:checked")).to_have_count(1)
    expect(page.locator("#scope")).to_have_text("Download the 2 ticked posts")
    with page.expect_download() as download:
        page.click("#report")
    download.value.save_as(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".post-text")).to_have_text([MARKUP, CHINESE])
    assert page.evaluate("[window.ran, ...[...document.images].map(image => image.naturalWidth)]") == [None, 96, 96]


def test_downloads_follow_the_filter_and_notes_stay_chosen(page, untouched):
    page.goto(untouched.link)
    expect(page.locator("#scope")).to_have_text("Download all 9 posts")
    page.check("[name=notes]")
    page.locator(".entry input").first.check()
    page.click("#untick")
    page.select_option("[name=language]", "zh")
    expect(page.locator("#scope")).to_have_text("Download the 1 post that matches")
    page.reload()
    expect(page.locator("[name=notes]")).to_be_checked()
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    sheet = download.value.path().read_text("utf-8-sig")
    assert CHINESE in sheet and ARABIC not in sheet


def test_filters_are_worked_by_the_keyboard_and_each_can_be_seen_and_removed(page, untouched):
    page.goto(untouched.link)
    page.focus("[name=language]")
    for posts in (1, 7, 1):
        page.keyboard.press("ArrowDown")
        expect(page.locator(".entry")).to_have_count(posts)
    expect(page.locator("[name=language]")).to_be_focused()
    page.go_back()
    expect(page.locator(".entry")).to_have_count(9)
    expect(page.locator("[name=language]")).to_have_value("")

    page.keyboard.type("/today's 1240")
    expect(page.locator(".entry a")).to_have_text([POSTS["tram"][0]])

    page.goto(f"{untouched.origin}/?failure=timeout&language=en")
    expect(page.locator("[name=failure]")).to_have_value("timeout")
    page.locator(".chips a", has_text="Problem").click()
    expect(page.locator(".entry")).to_have_count(7)


def test_back_returns_the_keyboard_to_its_post(page, untouched):
    page.goto(untouched.link)
    page.keyboard.type("jjj")
    go(page, "Enter", MARKUP)
    page.go_back()
    expect(page.locator(".entry a:focus")).to_have_text(MARKUP)
    page.keyboard.press("j")
    page.reload()
    expect(page.locator(".entry a:focus")).to_have_text(CHINESE)


def test_a_phone_shows_everything_within_its_width_and_reach(page, untouched):
    page.set_viewport_size(PHONE)
    page.goto(untouched.link)
    assert page.locator(".entry").first.bounding_box()["y"] < PHONE["height"] / 3
    page.click("[aria-expanded]")
    expect(page.locator("[name=language]")).to_be_visible()
    for path in [None, "/?language=en&q=a", "/post?id=flood", "/post?id=bridge", "/overview"]:
        if path:
            page.goto(untouched.origin + path)
        assert_fits_a_phone(page)
