import csv
import io
from urllib.parse import parse_qs, quote, unquote, urlsplit

import duckdb
import lxml.html
import pytest
from aiohttp.test_utils import make_mocked_request
from PIL import Image

import xpose_ray
from tests.helpers import DEMO, NO_MODELS, build_inline, picture, rows, write_csv, xpose
from tests.ray_head import wait_until
from tests.reviewing.newsroom import (
    BY_RISK,
    FLOOD,
    FLOOD_CONTEXT,
    FLOOD_QUOTE,
    MARKUP,
    ODD_ID,
    POSTS,
    ReviewServer,
    publish_verdicts,
    write_jsonl,
)
from xpose_ray.cli import app
from xpose_ray.errors import InputError, SetupError
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.reviewing.report import write_report
from xpose_ray.reviewing.review_state import ReviewState
from xpose_ray.reviewing.server import serve
from xpose_ray.reviewing.snapshot import Snapshot
from xpose_ray.reviewing.views import post_page


def listed(server, **filters):
    return [unquote(value) for value in server.page("/", **filters).xpath("//li[@class='entry']//input/@value")]


def words(element):
    return " ".join(element.text_content().split())


def following(server, post_id, **filters):
    links = server.page("/post", id=post_id, **filters).xpath("//a[@data-key='j']/@href")
    return parse_qs(urlsplit(links[0]).query)["id"][0] if links else None


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, BY_RISK),
        ({"page": 99}, BY_RISK),
        ({"q": "DAM quillon"}, ["flood"]),
        ({"q": "体育场"}, ["stadium"]),
        ({"q": "افتتح"}, ["bridge"]),
        ({"q": "anos"}, ["flood-again"]),
        ({"q": "🌊"}, ["flood", "flood-again"]),
        ({"q": "' OR 1=1 --"}, []),
        ({"q": "today's"}, ["tram"]),
        ({"q": "Dunmere’s"}, ["fair"]),
        ({"q": "1240"}, ["tram"]),
        ({"q": "1.240"}, ["tram"]),
        ({"q": "#whale"}, ["whale"]),
        ({"q": "herald"}, ["flood", "flood-again"]),
        ({"q": "https"}, []),
        ({"verdict": "true"}, ["bridge", "flood-again"]),
        ({"verdict": "(none)", "until": "2025-03-02"}, ["whale", "fair"]),
        ({"since": "2025-03-16", "until": "2025-03-17"}, ["stadium", "bridge"]),
        ({"language": "ar", "verdict": "", "since": ""}, ["bridge"]),
        ({"story": "flood"}, ["flood", "flood-again"]),
        ({"reviewed": "yes"}, []),
    ],
)
def test_the_queue_is_searched_and_filtered(untouched, filters, expected):
    assert listed(untouched, **filters) == expected


def test_the_queue_says_how_much_older_an_image_is(untouched):
    assert words(untouched.page("/").find_class("fact")[0]) == "Image seen 5 years earlier"


def test_next_visits_every_post_in_the_order_of_the_queue(untouched):
    assert [following(untouched, post_id) for post_id in BY_RISK] == [*BY_RISK[1:], None]
    assert following(untouched, "flood", verdict="false") == ODD_ID


def test_a_post_shows_its_quotes_in_context_with_dates_facts_and_what_was_dropped(untouched):
    page = untouched.page("/post", id="flood")
    first, second = page.find_class("quote")
    assert first.xpath(".//mark/text()") == [FLOOD_QUOTE]
    assert first.find("blockquote").text_content() == f"{FLOOD_QUOTE}\n{FLOOD_CONTEXT}"
    for expected in ["herald.example", "2 Nov 2019", "5 years before the post", "found by text and image"]:
        assert expected in words(first)
    assert "Unrated source 30 points towards misleading" in words(first)
    assert "1 day after the post" in words(second)
    assert [words(stop) for stop in page.find_class("marks")] == ["1", "Post", "2"]
    assert "herald.example 2 Nov 2019 5 years before the post" in words(page.find_class("photo-history")[0])
    assert "low-credibility list Dam horror tabloid.example" in words(page.find_class("dropped")[0])
    assert page.find_class("query")[0].text.startswith("Port Quillon")


def test_a_pages_title_is_shown_once(workspace, tmp_path):
    (tmp_path / "harbour.jpg").write_bytes(picture(1))
    post = {"id": "post", "text": "Harbour flooded", "image": "harbour.jpg"}
    pages = [
        {"url": "https://a.example", "title": "Storm of 2019", "text": "The quay was closed.", "image": "harbour.jpg"},
        {"url": "https://b.example", "title": "Harbour stays dry", "text": "Harbour stays dry"},
    ]
    for name, records in {"posts": [post], "pages": pages}.items():
        xpose_ray.import_data(name, write_jsonl(tmp_path / f"{name}.jsonl", records), workspace)
    publish = {"post": ("misleading", 0.9, None)}
    for quoting, expected in {True: ["The quay was closed."], False: []}.items():
        build_inline(workspace, NO_MODELS | {"excerpts.enabled": quoting, "excerpts.selector": "lead"})
        assert "Storm of 2019" in rows("excerpts", workspace, "text")
        publish_verdicts(workspace, f"quoting {quoting}", publish)
        page = post_page(ReviewState(open_workspace(workspace)), make_mocked_request("GET", "/post?id=post"), {})
        (evidence,) = lxml.html.fromstring(page.text).find_class("evidence")
        shown = words(evidence)
        assert (shown.count("Storm of 2019"), shown.count("Harbour stays dry")) == (1, quoting)
        assert list(map(words, evidence.iter("blockquote"))) == expected
        assert (shown.count("Only the page's title"), shown.count("The title: Hardly moves")) == (1, quoting)


def test_markup_stays_text_and_only_web_addresses_are_links(untouched):
    page = untouched.page("/post", id=ODD_ID)
    assert page.find_class("post-text")[0].text == MARKUP
    assert "<b>Zeppelin</b>" in words(page.find_class("quote")[0])
    assert page.xpath("//script/@src") == ["/static/review.js"]
    assert not page.xpath("//b | //i | //u | //*[@onerror] | //script[not(@src)]")
    assert all(link.startswith(("/", "#", "https://")) for link in page.xpath("//@href"))


@pytest.mark.parametrize("post_id", [ODD_ID, "stadium"])
def test_tiff_and_heic_are_shown_as_jpeg(untouched, post_id):
    reply = untouched.request(untouched.page("/post", id=post_id).xpath("//div[@class='images']//img/@src")[0])
    assert Image.open(io.BytesIO(reply.body)).format == "JPEG"


@pytest.mark.parametrize(
    ("path", "query", "status"),
    [
        ("/post", {"id": "nobody"}, 404),
        ("/", {"since": "yesterday"}, 400),
        ("/", {"page": 0}, 400),
        (f"/image/{'0' * 64}/small", {}, 404),
        ("/image/..%2Fmanifest.json/small", {}, 404),
        ("/plot", {"name": "../manifest.json"}, 404),
    ],
)
def test_a_wrong_address_is_refused(untouched, path, query, status):
    assert untouched.request(path, **query).status == status


@pytest.mark.slow
def test_reviews_are_saved_while_a_build_holds_the_lease_and_outlast_compaction(newsroom):
    with ReviewServer(newsroom) as server:
        with open_workspace(newsroom).writing():
            assert server.review("flood", verdict="false").status == 303
            for draft in range(9):
                server.review("flood", note=f"Café photo, draft {draft}")
        assert len(list(newsroom.glob("reviews/*.parquet"))) == 1
        server.review("bridge", verdict="false")
        server.review("bridge", verdict="")

        standings = open_workspace(newsroom).query("SELECT post_id, verdict, note FROM latest_reviews ORDER BY ALL")
        assert [tuple(row.values()) for row in standings.to_pylist()] == [
            ("bridge", None, None),
            ("flood", "false", "Café photo, draft 8"),
        ]
        assert listed(server, reviewed="yes") == listed(server, reviewed="noted") == listed(server, q="cafe")
        assert listed(server, reviewed="no") == BY_RISK[1:]
        assert following(server, "flood", reviewed="no") == "flood-again"

        assert server.review("flood", verdict="maybe").status == 400
        assert server.review("flood", content_id="older", verdict="true").status == 409
        assert len(rows("reviews", newsroom)) == 12
        shown = {(row["post_id"], row["model"], row["verdict"]) for row in rows("verdicts", newsroom)}
        assert shown >= {(row["post_id"], row["model"], row["model_verdict"]) for row in rows("reviews", newsroom)}


@pytest.mark.slow
def test_the_page_follows_the_workspace(newsroom, tmp_path):
    with ReviewServer(newsroom) as server, ReviewServer(newsroom, "--model", "first") as pinned:
        pinned.review("flood", verdict="true")
        wait_until(lambda: listed(server, reviewed="yes") == ["flood"])

        publish_verdicts(newsroom, "second", {"fair": ("misleading", 0.99, None)}, calibrated=False)
        # Enough imports for the parts that hold the quoted pages to be merged away.
        for number in range(8):
            page = {"url": f"https://more.example/{number}", "text": "More news."}
            xpose_ray.import_data("pages", write_jsonl(tmp_path / "more.jsonl", [page]), newsroom)
        assert any(newsroom.glob("pages/merged-*"))
        assert FLOOD_CONTEXT in words(server.page("/post", id="flood"))

        edited = write_jsonl(tmp_path / "edited.jsonl", [{"id": "flood", "text": "Edited since"}])
        xpose_ray.import_data("posts", edited, newsroom, overrides={"imports.replace": True})
        wait_until(lambda: listed(server, q="edited") == listed(pinned, q="edited") == ["flood"])
        assert listed(server, reviewed="yes") == []
        assert (listed(server)[0], listed(pinned)[0]) == ("fair", ODD_ID)
        page = server.page("/post", id="fair")
        assert "Detector second 99% risk, uncalibrated" in words(page.find_class("detector")[0])
        assert page.xpath("//*[@class='choices']/button/@value") == ["not misleading", "misleading", "unsure"]


def test_a_copy_that_failed_halfway_does_not_block_the_next(newsroom_once, tmp_path):
    workspace = open_workspace(newsroom_once)
    with pytest.raises(duckdb.Error, match="halfway"):
        workspace.query(f"ATTACH '{tmp_path}/failed.duckdb' AS snapshot; SELECT error('halfway')")
    assert Snapshot(workspace, None).ids[0].as_py() == "flood"


def test_unbuilt_posts_are_paged_and_no_duplicate_is_lost(workspace, tmp_path):
    copies = [[f"copy{n}", "The very same words again", ""] for n in range(5)]
    others = [[f"post{n:02d}", f"Text{n}", "gone.jpg" if n == 0 else ""] for n in range(40)]
    xpose_ray.import_data("posts", write_csv(tmp_path / "p.csv", ["id", "text", "image"], *copies, *others), workspace)
    with ReviewServer(workspace) as server:
        assert listed(server) + listed(server, page=2) == [row[0] for row in copies[:3] + others]
        assert "Show all 5" in words(server.page("/"))
        assert listed(server, story="copy0") == [row[0] for row in copies]
        assert following(server, "copy2") == "copy3"
        page = words(server.page("/post", id="post00"))
        assert "This post has no finding yet" in page
        assert "An image was not found" in page
        assert "Not checked yet: 45 posts" in words(server.page("/overview"))
        assert server.review("post00", verdict="misleading").status == 303


def test_an_empty_workspace_says_how_to_add_posts(workspace):
    open_workspace(workspace, create=True)
    with ReviewServer(workspace) as server:
        assert "The workspace has no posts" in words(server.page("/"))
        assert "Nothing failed" in words(server.page("/overview"))


def test_the_overview_has_the_funnel_spending_and_plots(newsroom):
    workspace = open_workspace(newsroom)
    workspace.append("test", "spending", [{"provider": "serper", "calls": 3, "micro_usd": 3000}])
    workspace.store.write("reports/first/reliability.png", picture(format="PNG"))
    with ReviewServer(newsroom) as server:
        page = server.page("/overview")
        quoted = len(set(rows("excerpts", newsroom, "post_id")))
        assert f"With quotes {quoted}" in " ".join(" ".join(page.itertext()).split())
        headings = [heading.text.strip() for heading in page.find_class("overview")[0].iter("h2")]
        assert headings[:4] == ["Findings", "Reviewers' verdicts", "Failures", "Cost"]
        assert "0.0030" in words(page)
        assert page.xpath("//figcaption/text()") == ["Whether the probabilities can be taken at their word (first)"]
        assert page.xpath("//figure/img/@src") == ["/plot?name=first%2Freliability.png"]
        assert server.request("/plot", name="first/reliability.png").body == picture(format="PNG")


def test_a_report_stands_alone(newsroom, untouched, tmp_path):
    file, workspace = tmp_path / "out" / "report.html", open_workspace(newsroom)
    with pytest.raises(InputError, match="no post to report"):
        write_report(workspace, file)
    with pytest.raises(InputError, match="'nobody'"):
        write_report(workspace, file, ["nobody"])
    flood = next(post for post in rows("posts", newsroom) if post["post_id"] == "flood")
    review = {"post_id": "flood", "content_id": flood["content_id"], "reviewed_at": flood["posted_at"]}
    workspace.append(
        "review",
        "reviews",
        [review | {"verdict": "true", "reviewer": "Ana", "model_verdict": "false", "note": "<b>Checked</b>"}],
    )

    assert xpose_ray.review_report(file, newsroom) == 1
    assert "Checked" not in file.read_text()
    app(["review", "-w", str(newsroom), "--report", str(file), "--notes"], standalone_mode=False)
    report = lxml.html.fromstring(file.read_text())
    for expected in [FLOOD, FLOOD_QUOTE, "verdict true Ana 14 Mar 2025 overrules the detector", "<b>Checked</b>"]:
        assert expected in words(report.body)
    for workings in ["Search queries", "What was dropped", "found by", "towards misleading", "search result"]:
        assert workings in words(untouched.page("/post", id="flood"))
        assert workings not in words(report.body)
    assert {source[:23] for source in report.xpath("//@src")} == {"data:image/jpeg;base64,"}
    assert all(link.startswith(("#", "https://")) for link in report.xpath("//@href"))

    download = untouched.request("/report", {"post": [quote(ODD_ID), "removed since", "flood"]})
    assert "attachment" in download.headers["Content-Disposition"]
    assert [text.text for text in download.html.find_class("post-text")] == [MARKUP, FLOOD]


@pytest.mark.parametrize(
    ("filters", "ticked", "expected"),
    [({}, [], BY_RISK), ({"verdict": "true"}, [], ["bridge", "flood-again"]), ({"q": "dam"}, ["fair", "bridge"], None)],
)
def test_downloads_hold_the_ticked_posts_or_else_the_filtered_ones(untouched, filters, ticked, expected):
    sheet = untouched.request("/results.csv", {"post": ticked}, **filters).body.decode("utf-8-sig")
    assert [row["post_id"] for row in csv.DictReader(io.StringIO(sheet, newline=""))] == (expected or ticked)
    report = untouched.request("/report", {"post": ticked}, **filters).html
    assert [text.text for text in report.find_class("post-text")] == [POSTS[post][0] for post in expected or ticked]


def test_without_a_detector_people_see_the_verdict_and_then_the_finding(with_findings):
    publish_verdicts(with_findings, "finding", {"whale": ("misleading", None, None)})
    with ReviewServer(with_findings, "--model", "finding") as server:
        (outcome,) = server.page("/", q="whale").find_class("outcome")
        assert words(outcome) == "Refuted"
        server.review("whale", verdict="misleading", reviewer="Ana")
        queue = server.page("/", reviewer="Ana")
        assert list(map(words, queue.find_class("outcome"))) == ["misleading by Ana Refuted"]
        assert not queue.xpath("//select[@name='verdict']")
        for page in server.page("/post", id="whale"), server.request("/report", {"post": "whale"}).html:
            outcomes = words(page.find_class("column")[1])
            assert outcomes.startswith("Reviewer's verdict misleading Ana")
            assert (outcomes.count("misleading"), words(page.find_class("large")[1])) == (1, "Refuted")
            assert not page.find_class("detector") and not page.find_class("influence")
        assert server.page("/overview").xpath("//a[bdi='Ana']/@href") == ["/?reviewer=Ana"]


def test_a_wrong_port_or_model_is_refused_by_name(untouched, newsroom_once):
    with pytest.raises(SetupError, match=f"port {untouched.port}"):
        serve(open_workspace(newsroom_once), port=untouched.port)
    with pytest.raises(SetupError, match=r"'second'.*verdicts of: first"):
        serve(open_workspace(newsroom_once), port=0, model="second")


def test_review_starts_neither_ray_nor_torch(workspace, tmp_path, monkeypatch):
    xpose_ray.import_data("posts", DEMO / "posts.csv", workspace)
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = xpose("review", "-w", workspace, "--report", tmp_path / "report.html", "--post", "flood")
    assert done.returncode == 0, done.stderr[-2000:]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "jinja2" in imported
    assert not imported & {"ray", "torch"}


@pytest.mark.parametrize("search", ['"Tarn dam"', "“tarn dam” burst", "dam?", "(Quillon)"])
def test_a_search_may_have_quotation_marks_and_punctuation(untouched, search):
    assert "Port Quillon" in words(untouched.page("/", q=search).find_class("entry")[0])
    assert not untouched.page("/", q='"dam Tarn"').find_class("entry")


def test_the_evidence_is_searched_too(untouched):
    assert "Port Quillon" in words(untouched.page("/", q=f'"{FLOOD_QUOTE}"').find_class("entry")[0])


def test_a_failure_links_to_its_posts(workspace, tmp_path):
    posts = [{"id": "whole", "text": "A"}, {"id": "lacking", "text": "B", "image": "gone.jpg"}]
    xpose_ray.import_data("posts", write_jsonl(tmp_path / "posts.jsonl", posts), workspace)
    with ReviewServer(workspace) as server:
        assert server.page("/overview").xpath("//ul[contains(@class, 'failures')]//@href") == [
            "/?failure=image_missing"
        ]
        (chips,) = server.page("/", failure="image_missing").find_class("chips")
        assert (words(chips), chips.xpath(".//@href")) == ("Problem: An image was not found ×", ["/"])
        assert listed(server, failure="image_missing") == ["lacking"]
