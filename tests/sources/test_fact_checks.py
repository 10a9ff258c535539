import json

import pytest

import xpose_ray
from tests.helpers import article, rows, write_csv
from xpose_ray.web.extract import extract_article

REVIEW = {
    "@type": "ClaimReview",
    "url": "https://checks.example/dam",
    "claimReviewed": "The Tarn dam &amp; weir burst.",
    "name": "No, the dam stands",
    "datePublished": "2025-03-15 10:30:00 UTC",
    "author": {"@type": "Organization", "name": "Checks"},
    "reviewRating": {"ratingValue": "5", "alternateName": "False"},
}
RATED = {"url": REVIEW["url"], "textualRating": "False", "reviewDate": "2025-03-15", "publisher": {"name": "Checks"}}
CLAIM = {"text": "The Tarn dam & weir burst.", "claimReview": [RATED]}
MICRODATA = """<div itemscope itemtype="https://schema.org/ClaimReview">
    <p itemprop="itemReviewed" itemscope><time itemprop="datePublished" datetime="2020-01-01">Long ago</time></p>
    <time itemprop="datePublished" datetime="2025-03-15">Today</time>
    <p itemprop="author" itemscope><a itemprop="name" href="/about">Checks</a></p>
    <q itemprop="claimReviewed">The Tarn <b>dam</b> &amp; weir burst.</q>
    <p itemprop="reviewRating" itemscope><meta itemprop="alternateName" content="False"></p></div>"""
RDFA = (
    MICRODATA.replace("itemscope itemtype", "typeof").replace("itemscope", 'typeof=""').replace("itemprop", "property")
)
REPORTER = {"author": {"@type": "Person", "name": "Mira Holt"}}
EXPECTED = ("https://checks.example/dam", "The Tarn dam & weir burst.", "False", "Checks", "2025-03-15")


def stored(workspace):
    return [
        (r["fact_check_url"], r["claim"], r["rating"], r["publisher"], r["reviewed_at"] and f"{r['reviewed_at']:%F}")
        for r in rows("fact_checks", workspace)
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("feed.json", {"dataFeedElement": [{"item": None}, {"item": [None, REVIEW]}, None]}),
        ("one.jsonld", REVIEW),
        ("lines.jsonl", REVIEW),
        ("graph.json", {"@graph": [{"@type": "WebPage"}, REVIEW | {"author": [REVIEW["author"]]}]}),
        ("bare.json", REVIEW | {"url": "checks.example/dam"}),
        ("reporter.json", REVIEW | REPORTER | {"publisher": REVIEW["author"]}),
        ("reply.json", {"claims": [CLAIM], "nextPageToken": "a"}),
        ("by-image.json", {"results": [{"claim": CLAIM}]}),
        ("replies.json", [{"claims": [CLAIM]}, {}]),
        ("claims.json", [CLAIM]),
        ("table.json", [dict(zip(["url", "claim", "rating", "publisher", "date"], EXPECTED, strict=True))]),
    ],
)
def test_each_shape_gives_the_same_row_once(workspace, tmp_path, name, content):
    (tmp_path / name).write_text(json.dumps(content), encoding="utf-8-sig")
    reports = [xpose_ray.import_data("fact-checks", tmp_path / name, workspace) for _ in range(2)]
    assert [dict(report.counts["fact-checks"]) for report in reports] == [{"added": 1}, {"unchanged": 1}]
    assert stored(workspace) == [EXPECTED]


def test_a_review_without_a_claim_is_counted_and_one_without_a_date_is_kept(workspace, tmp_path):
    bare = {"@type": "ClaimReview", "url": "https://www.b.example/1", "claimReviewed": "Pigs fly."}
    (tmp_path / "feed.json").write_text(json.dumps([REVIEW | {"claimReviewed": ""}, bare]))
    report = xpose_ray.import_data("fact-checks", tmp_path / "feed.json", workspace)
    assert report.problems == {"no_claim_or_url": ["feed.json, review 1"]}
    assert stored(workspace) == [("https://www.b.example/1", "Pigs fly.", None, "b.example", None)]


def test_a_corrected_rating_replaces_the_old_one(workspace, tmp_path):
    for rating in ("True", "False"):
        file = write_csv(
            tmp_path / "checks.csv", ["URL", "Claim", "Verdict"], ["https://a.example", "Pigs fly.", rating]
        )
        xpose_ray.import_data("fact-checks", file, workspace)
    assert rows("fact_checks", workspace, "rating") == ["False"]


def script(data):
    return f'<script type="application/ld+json">{json.dumps(data)}</script>'


def fact_check_page(markup):
    head = '<meta property="og:url" content="checks.example/dam"><meta name="pubdate" content="2025-03-15">'
    return article("Dam", "The dam stands, engineers say. " * 9, head=head).replace(
        b"</body>", f"{markup}</body>".encode()
    )


def test_an_imported_pages_markup_fills_the_same_table(workspace, tmp_path):
    (tmp_path / "dam.html").write_bytes(fact_check_page(script(REVIEW | {"url": None})))
    xpose_ray.import_data("pages", tmp_path / "dam.html", workspace)
    assert stored(workspace) == [EXPECTED]


@pytest.mark.parametrize(
    "markup",
    [
        MICRODATA,
        RDFA,
        MICRODATA + script(REVIEW),
        script(REVIEW | {"datePublished": None}),
        script({"@graph": [REVIEW | REPORTER | {"publisher": {"@id": "#us"}}, {"@id": "#us", "name": "Checks"}]}),
    ],
    ids=["microdata", "rdfa", "twice", "undated", "graph"],
)
def test_each_kind_of_markup_gives_the_same_row(markup):
    page = extract_article(fact_check_page(markup), None)
    (row,) = page.ratings(EXPECTED[0])
    assert (row["claim"], row["rating"], row["publisher"], f"{row['reviewed_at']:%F}") == EXPECTED[1:]
    assert not page.has_unread_review


@pytest.mark.parametrize("markup", [script(REVIEW | {"claimReviewed": ""}), script(REVIEW).replace("Tarn", '"Tarn"')])
def test_markup_that_cannot_be_read_is_noticed(markup):
    assert extract_article(fact_check_page(markup), None).has_unread_review


@pytest.mark.parametrize(
    ("site", "name", "shown"),
    [
        ("checks.example", "Orlen Checks", "Orlen Checks"),
        ("soup.example", "Orlen Checks", "soup.example"),
        ("snopes.soup.example", "Snopes", "snopes.soup.example"),
        ("www.snopes.com", "Snopes", "Snopes"),
    ],
)
def test_a_page_cannot_rate_in_anothers_name(site, name, shown):
    page = extract_article(fact_check_page(script(REVIEW | {"author": name})), None)
    assert [row["publisher"] for row in page.ratings(f"https://{site}/dam")] == [shown]
