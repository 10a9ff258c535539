import json
from datetime import UTC, datetime

import pytest
from trafilatura import load_html

from xpose_ray.common.dates import read_time
from xpose_ray.web.page_dates import page_dates

HEADLINE = "<h1>The harbour reopens</h1>"


def ld(*objects):
    return f'<script type="application/ld+json">{json.dumps({"@graph": objects})}</script>'


def meta(name, content):
    return f'<meta property="{name}" content="{content}">'


def dated(head="", body="", url=None):
    html = f"<html><head><title>The harbour reopens | Courier</title>{head}</head><body>{body}<p>Text</p></body></html>"
    dates = page_dates(load_html(html), url)
    return dates.published_at and (f"{dates.published_at:%Y-%m-%d}", dates.date_source)


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("2020-03-04", "2020-03-04T00:00"),
        ("2020-03-04T01:00:00+09:00", "2020-03-03T16:00"),
        ("Wed, Mar 4 2020 22:01:00 EST", "2020-03-05T03:01"),
        ("4 Mar 2020, 22:11 GMT+10", "2020-03-04T12:11"),
        ("2020年3月4日", "2020-03-04T00:00"),
        ("4 de marzo de 2020", "2020-03-04T00:00"),
        ("04.03.2020", "2020-03-04T00:00"),
        ("03/14/2020", "2020-03-14T00:00"),
        *((text, None) for text in ("04/03/2020", "March 2020", "2020", "1970-01-01", "2020-13-45", "yesterday", 5)),
    ],
)
def test_a_written_date_is_read_whole_or_not_at_all(text, utc):
    assert read_time(text) == (utc and datetime.fromisoformat(utc).replace(tzinfo=UTC))


@pytest.mark.parametrize(
    ("page", "source"),
    [
        (
            {
                "head": ld(
                    {"@type": "VideoObject", "datePublished": "2011-01-05"},
                    {"@type": "NewsArticle", "datePublished": "2020-03-04"},
                )
            },
            "json_ld",
        ),
        ({"head": ld({"datePublished": "2020-03-01"}) + meta("article:published_time", "2020-03-04")}, "meta"),
        ({"body": '<p itemprop="datePublished" content="2020-03-04"></p>'}, "microdata"),
        (
            {"head": ld({"@type": "LiveBlogPosting", "datePublished": "2020-03-01", "dateModified": "2020-03-04"})},
            "json_ld",
        ),
        ({"body": f"{HEADLINE}<p>1 March 2020</p><p>4 March 2020</p><b>Updated</b><p>9 March 2020</p>"}, "byline"),
        ({"url": "https://a.example/2020/03/04/harbour"}, "url"),
        ({"body": f"{HEADLINE}<figcaption>May 2, 2011</figcaption><p>By A. Reed, March 4, 2020</p>"}, "byline"),
        (
            {"head": ld({"@type": "Article", "datePublished": "2020-03-04"}).replace("}", ",}")},
            "script",
        ),
        ({"body": '<span class="date">4 March 2020</span>'}, "date_element"),
    ],
)
def test_the_source_of_a_date_is_recorded(page, source):
    assert dated(**page) == ("2020-03-04", source)


@pytest.mark.parametrize(
    "page",
    [
        {"head": meta("og:image", "https://a.example/2011/05/02/a.jpg") + meta("copyrightYear", "2011")},
        {"head": ld({"@type": "WebSite", "datePublished": "2011-05-02"})},
        {"head": meta("article:published_time", "0001-01-01T00:00:00Z")},
        {"url": "https://a.example/2020/03/harbour-20110502999"},
        {"body": f"{HEADLINE}<p>The harbour, which first opened on 2 May 2011 and has grown since, is open again.</p>"},
        {"body": f"{HEADLINE}<h2>The storm of 2 May 2011 still haunts the town</h2>"},
        {"body": f"{HEADLINE}<aside><time datetime='2011-05-02'>Older</time></aside>"},
        {"body": '<p class="date">2011-05-02</p><p class="date">2012-06-03</p>'},
    ],
)
def test_a_date_that_may_be_of_something_else_is_not_taken(page):
    assert dated(**page) is None


CLAIM = {"@type": "CreativeWork", "datePublished": "2011-05-06"}


@pytest.mark.parametrize(
    ("head", "body"),
    [
        (ld({"@type": "ClaimReview", "itemReviewed": {"appearance": [CLAIM]}}), ""),
        (ld({"@type": "ClaimReview", "claimReviewed": "QUOTE", "itemReviewed": CLAIM}).replace("QUOTE", '"'), ""),
        (ld({"@type": "ClaimReview", "itemReviewed": {"@id": "#post"}}, {**CLAIM, "@id": "#post"}), ""),
        (ld({"@type": "NewsArticle", "citation": CLAIM}), ""),
        ("", '<div itemprop="itemReviewed"><time itemprop="datePublished" datetime="2011-05-06"></time></div>'),
        ("", '<div typeof="Claim"><meta property="datePublished" content="2011-05-06"></div>'),
        ("", "<dl><dt>Claim date</dt><dd>6 May 2011</dd></dl>"),
        ("", "<p>Claimed on 6 May 2011</p>"),
        ("", '<div class="claim-date">6 May 2011</div>'),
        ("", '<p>It was built on <time datetime="2011-05-06">6 May 2011</time>.</p>'),
        ("", "<p>The old wall fell on <b>6 May 2011</b> in a gale.</p>"),
    ],
)
def test_the_date_of_a_claim_or_an_event_is_not_the_pages(head, body):
    assert dated(head, HEADLINE + body) is None
    assert dated(head, f"{HEADLINE}<p>By Ann Roe, 4 March 2020</p>{body}") == ("2020-03-04", "byline")
