from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.helpers import article
from xpose_ray.errors import ItemError
from xpose_ray.web.credibility import SourceFilter
from xpose_ray.web.extract import extract_article
from xpose_ray.web.extractor import Extractor

BODY = "The harbour of Port Quillon reopened on Monday, after the storm had closed it for a week."


@pytest.mark.parametrize(
    ("title", "text", "reason"),
    [
        ("Before you continue", "We use cookies and data to deliver our services. Accept all", "consent_wall"),
        ("Zeitung", "Wir verwenden Cookies, um unser Angebot zu verbessern.", "consent_wall"),
        ("News", "JavaScript is not available. Please enable JavaScript to continue.", "error_page"),
        ("404 Not Found | Courier", "Try the front page.", "error_page"),
        ("Just a moment...", "Checking your browser before accessing the site.", "error_page"),
        ("新闻", "您访问的页面不存在。", "error_page"),
        ("News", "", "no_text"),
        (
            "Why sites ask you to accept cookies",
            "Regulators fined a firm whose cookie banner hid its reject button.",
            None,
        ),
        ("JavaScript turns thirty", "Few people disable JavaScript today, and error pages are rarer for it.", None),
        ("404 people rescued", "The coast guard brought 404 people ashore. Two boats were not found.", None),
        ("Harbour reopens", f"{BODY} We use cookies.", None),
    ],
)
def test_only_walls_and_error_pages_are_dropped(title, text, reason):
    assert extract_article(article(title, text), "https://a.example/feed/item").dropped == reason


def test_the_published_date_is_used_and_a_later_change_is_kept():
    times = {"modified": "2024-06-01T00:00:00Z", "published": "2024-05-01T10:00:00+02:00"}
    head = "".join(f'<meta property="article:{name}_time" content="{time}">' for name, time in times.items())
    dates = extract_article(article("Harbour", BODY, head=head), None).dates
    assert dates.published_at == datetime(2024, 5, 1, 8, tzinfo=UTC)
    assert dates.modified_at == datetime(2024, 6, 1, tzinfo=UTC)
    assert extract_article(article("Harbour", BODY), None).dates.published_at is None


def test_an_article_shipped_as_escaped_markup_comes_out_as_text():
    escaped = f"<article><section><p>{BODY}</p></section></article>".replace("<", "&lt;")
    assert extract_article(article("Harbour", escaped), None).text == BODY


def test_an_article_that_is_only_in_json_ld_is_found():
    head = f'<script type="application/ld+json">{{"articleBody": "{BODY} {BODY}"}}</script><script>run()</script>'
    assert extract_article(article("Harbour", head=head), None).text == f"{BODY} {BODY}"


def test_a_slow_extraction_is_stopped_and_the_next_page_is_unharmed():
    with closing(Extractor(timeout_s=1.5)) as extractor:
        with pytest.raises(ItemError, match="extraction_timeout"):
            extractor.extract(article("Slow", *(f"<b>{n}</b> {BODY}" for n in range(80_000))), None)
        assert extractor.extract(article("Harbour", BODY), None).text == BODY


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("https://m.facebook.com/a", "social_platform"),
        ("https://Twitter.com.:443/a", "social_platform"),
        ("https://youtu.be/a", "social_platform"),
        ("https://vox.com/x.com", None),
        ("https://x.com.example/", None),
        ("https://news.bad.example/a", "low_credibility"),
        ("https://notbad.example/a", None),
        ("https://www.mixed.example/Blogs/one", "low_credibility"),
        ("https://mixed.example/blogs?page=2", "low_credibility"),
        ("https://mixed.example/blogsmith", None),
        ("https://xn--bcher-kva.example/", "low_credibility"),
        ("http://[broken", None),
    ],
)
def test_sources_are_filtered_by_domain_subdomain_and_path(url, reason):
    assert SourceFilter(True, ["bad.example", "mixed.example/blogs/", "bücher.example"]).reason(url) == reason


def test_a_title_that_was_escaped_twice():
    page = b"<html><head><title>Orlen&amp;#039;s R&amp;D&amp;notes</title></head><body><p>Text</p></body></html>"
    assert extract_article(page, None).title == "Orlen's R&D&notes"
