"""Pages, feeds and fact-checks by their address, and the post that a page shows."""

import json
from datetime import UTC, datetime

import pytest

import xpose_ray
from tests.helpers import as_options, rows, xpose
from tests.sites import HEADLINE, LEAD, ON_LOOPBACK, Site, atom, meta, rss, shell, story
from xpose_ray.errors import InputError, ItemError, SetupError
from xpose_ray.sources.links.markup import post_on_page
from xpose_ray.web.credibility import is_same_page

DAY = meta(og_published_time="2025-03-14T09:00:00Z")
ACCOUNT = meta(og_title="Mira Holt (@mira@chirp.example)", profile_username="mira")
PHOTOS = meta(og_image="/1.jpg") + meta(og_image="/2.jpg", twitter_card="summary_large_image")
PORTRAIT = meta(og_image="/mira.jpg", twitter_card="summary")
CLIP = meta(og_image="/poster.jpg", og_video="/clip.mp4") + '<meta property="og:video:type" content="video/mp4">'
REVIEW = {
    "@type": "ClaimReview",
    "url": "https://checks.example/whale",
    "claimReviewed": "A whale swam up the canal.",
    "reviewRating": {"alternateName": "False"},
}


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def add(workspace):
    return lambda *sources, format="pages": xpose_ray.import_data(format, sources, workspace, overrides=ON_LOOPBACK)


@pytest.mark.parametrize(
    ("html", "text", "media"),
    [
        (story(), f"{HEADLINE}\n{LEAD}", ["flood.jpg"]),
        (story(summary="All the news from the coast."), HEADLINE, ["flood.jpg"]),
        (story(summary=f"{LEAD} Residents of Chandler Street were…"), f"{HEADLINE}\n{LEAD}", ["flood.jpg"]),
        (
            shell(ACCOUNT + DAY + PHOTOS + meta(og_description="Attached: 2 images\n\nThe dam burst.")),
            "The dam burst.",
            ["1.jpg", "2.jpg"],
        ),
        (shell(ACCOUNT + DAY + PORTRAIT + meta(og_description="Toll: 3 dead")), "Toll: 3 dead", []),
        (shell(ACCOUNT + DAY + CLIP + meta(og_description="Angehängt: 1 Video")), "", ["clip.mp4"]),
        (shell(DAY + CLIP + meta(og_description="Toll: 40 dead")), "Toll: 40 dead", ["clip.mp4"]),
        (shell(DAY + meta(og_type="video.other", og_title=HEADLINE, og_description="Subscribe!")), HEADLINE, []),
        (shell(ACCOUNT + PORTRAIT, {"@type": "DiscussionForumPosting", "text": "It&#39;s 1 &lt; 2"}), "It's 1 < 2", []),
        (
            shell(ACCOUNT, {"@type": "SocialMediaPosting", "text": "<p>It <b>burst</b>.</p><p>Run</p>"}),
            "It burst.\nRun",
            [],
        ),
    ],
    ids=["article", "slogan", "cut summary", "photos", "portrait", "clip", "figure", "video", "escaped", "paragraphs"],
)
def test_the_post_on_a_page(html, text, media):
    post = post_on_page(html.encode(), "https://chirp.example/mira/post/3k")
    assert (post.text, post.media) == (text, [f"https://chirp.example/{name}" for name in media])


@pytest.mark.parametrize(
    "html",
    [
        shell(""),
        shell(ACCOUNT + meta(og_description="Sign in to see this post.")),
        story("Page not found", day=None),
        story("Sign in or sign up", day=None).replace("</h1>", '</h1><input type="password">'),
        "",
    ],
    ids=["script", "sign-in", "error", "form", "empty"],
)
def test_a_page_that_shows_no_post_is_refused(html):
    with pytest.raises(ItemError, match="no_post_on_page"):
        post_on_page(html.encode(), "https://chirp.example/mira/status/123")


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ("http://www.a.example/story/?id=1&utm_source=x#top", True),
        ("https://web.archive.org/web/20250314090000/https://a.example/story?id=1", True),
        ("https://a.example/story?id=2", False),
        ("https://a.example/stories?id=1", False),
    ],
)
def test_the_spellings_of_one_address(other, expected):
    assert is_same_page("https://a.example/story?id=1", other) == expected


def test_the_command_adds_a_page_with_its_own_photo(site, workspace):
    done = xpose("import", "pages", f"{site.url}/short", "-w", workspace, *as_options(ON_LOOPBACK))
    assert done.stdout == "pages: 1 added\n"
    (page,) = rows("pages", workspace)
    assert (page["url"], page["image_sources"]) == (f"{site.url}/dam", [f"{site.url}/flood.jpg"])
    assert LEAD in page["text"] and page["published_at"] == datetime(2025, 3, 14, 9, tzinfo=UTC)


def test_a_named_page_is_asked_for_again_and_added_only_if_its_story_changed(site, add):
    add(f"{site.url}/dam")
    assert add(f"{site.url}/dam").counts == {"pages": {"unchanged": 1}}
    site.files["/dam"] = story(lead="Correction: the town is dry.")
    assert add(f"{site.url}/dam").counts == {"pages": {"added": 1, "replaced by a newer version": 1}}


def test_a_corrected_rating_and_a_late_photo_are_changes_and_all_goes_with_the_page(site, add, workspace):
    def rated(rating):
        markup = json.dumps(REVIEW | {"reviewRating": {"alternateName": rating}})
        site.files["/dam"] = story().replace("</head>", f'<script type="application/ld+json">{markup}</script></head>')
        return add(f"{site.url}/short")

    photo = site.files.pop("/flood.jpg")
    assert "no such page" in rated("False").problems["image_not_downloaded"][0]
    rated("True")
    assert rows("fact_checks", workspace, "rating") == ["True"]
    site.files["/flood.jpg"] = photo
    rated("True")
    assert rows("pages", workspace, "image_sources") == [[f"{site.url}/flood.jpg"]]
    assert rated("True").counts == {"pages": {"unchanged": 1}}
    xpose_ray.remove("pages", f"{site.url}/short", workspace)
    assert not rows("pages", workspace) and not list(workspace.glob("blobs/*/*"))


def test_a_password_or_token_in_an_address_is_neither_stored_nor_shown(site, add, workspace):
    urls = [f"{site.url.replace('//', '//mira:hunter2@')}/{path}?id=1&access_token=hunter2" for path in ("dam", "gone")]
    report = add(*urls)
    assert report.counts == {"pages": {"added": 1, "failed": 1}}
    assert "hunter2" not in str([report, *(rows(table, workspace) for table in ("pages", "fetches", "outcomes"))])


def test_an_entry_that_met_a_wall_is_asked_for_again(site, add):
    site.files |= {"/feed": rss("/late"), "/late": story("Page not found")}
    assert add(f"{site.url}/feed").counts == {"pages": {"dropped": 1}}
    site.files["/late"] = story()
    assert add(f"{site.url}/feed").counts == {"pages": {"added": 1}}


def test_a_rerun_of_a_feed_asks_only_for_what_is_new_or_failed(site, add, workspace):
    site.files["/feed"] = rss("/short", "/late", "/closed/story")
    report = add(f"{site.url}/feed")
    assert report.counts == {"pages": {"added": 1, "failed": 2}}
    assert "robots.txt does not allow" in report.problems["robots_disallowed"][0]
    assert "/closed/story" not in site.paths

    site.files |= {"/feed": rss("/short", "/late"), "/late": story("Pumps have come", day=None)}
    site.paths.clear()
    assert add(f"{site.url}/feed").counts == {"pages": {"added": 1, "unchanged": 1}}
    assert "/short" not in site.paths
    assert datetime(2025, 3, 14, 8, tzinfo=UTC) in rows("pages", workspace, "published_at")


def test_an_entry_that_the_feed_says_has_changed_is_asked_for_again(site, add):
    site.files["/feed"] = atom("/dam", "2025-03-14T09:00:00Z")
    add(f"{site.url}/feed")
    site.files |= {"/feed": atom("/dam", "2999-01-01T00:00:00Z"), "/dam": story(lead="Correction: the town is dry.")}
    assert add(f"{site.url}/feed").counts["pages"]["replaced by a newer version"] == 1


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("links.txt", "# To read\n{0}/dam\n\n{0}/dam\n", "utf-8"),
        ("links.csv", 'url\r\n"{0}/feed"\r\n', "utf-16"),
        ("feed.xml", rss("{0}/dam"), "utf-8-sig"),
    ],
)
def test_a_file_of_addresses(site, add, tmp_path, name, content, encoding):
    site.files["/feed"] = rss("/dam")
    (tmp_path / name).write_text(content.format(site.url), encoding)
    assert add(tmp_path / name).counts == {"pages": {"added": 1}}
    assert add(tmp_path / name).counts == {"pages": {"unchanged": 1}}
    assert site.paths.count("/dam") == 1


def test_a_table_whose_text_has_another_name_is_not_taken_for_a_list(site, add, tmp_path):
    (tmp_path / "pages.csv").write_text(f"url,story\n{site.url}/dam,Dry\n")
    with pytest.raises(InputError, match="no column 'text'"):
        add(tmp_path / "pages.csv")
    assert site.paths == []


@pytest.mark.parametrize("format", ["pages", "fact-checks"])
def test_a_private_address_is_not_opened_by_default(site, workspace, format):
    with pytest.raises(InputError, match="private address"):
        xpose_ray.import_data(format, f"{site.url}/dam", workspace)
    assert site.paths == []


def test_fact_checks_from_the_address_of_their_feed(site, add, workspace):
    feed = {"@type": "DataFeed", "dataFeedElement": [{"item": [REVIEW]}]}
    site.files["/latest"] = site.files["/closed.json"] = json.dumps(feed).encode(), "application/octet-stream"
    for change in ("added", "unchanged"):
        assert add(f"{site.url}/latest", format="fact-checks").counts == {"fact-checks": {change: 1}}
    assert rows("fact_checks", workspace, "claim") == [REVIEW["claimReviewed"]]
    for path, message in {"closed.json": r"robots\.txt", "dam": "import pages", "gone": "no such page"}.items():
        with pytest.raises(InputError, match=message):
            add(f"{site.url}/{path}", format="fact-checks")
    with pytest.raises(SetupError, match="Download"):
        add(f"{site.url}/latest", format="posts")


def test_an_import_that_adds_nothing_says_why(site, add, tmp_path):
    site.files["/feed"] = rss()
    (tmp_path / "empty.warc").write_bytes(b"WARC/1.0\r\nWARC-Type: warcinfo\r\nContent-Length: 0\r\n\r\n\r\n\r\n")
    assert "links to no page" in add(f"{site.url}/feed").notes[0]
    report = add(tmp_path / "empty.warc")
    assert "empty.warc" in str([report.notes, report.problems])
