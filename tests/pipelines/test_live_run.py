"""From Community Notes to a trained model, against local servers that count what they are asked."""

from aiohttp import web

import xpose_ray
from tests.evidence.calls.services import FakeServices
from tests.helpers import article, assert_quotes_equal_their_spans, on_endpoint, rows, table_files
from tests.sources.x_api import TOKEN, TOKEN_ENV, FakeXApi
from tests.stand_in import SMALL_TRENT, TINY_CLIP
from tests.web_server import WebServer

POST_USD, CALL_USD = 0.005, 0.001


def test_the_cap_holds_on_four_workers_the_dry_run_is_right_and_a_rerun_calls_nobody(
    head, shared_data, workspace, chat, monkeypatch
):
    def page(request):
        topic = next((seen.query for seen in services.searches if f"/{seen.slug}/" in request.path), "")
        text = f"Reporters looked into this: {topic if 'http' not in topic else 'a picture'}. The weather stays mild."
        return web.Response(body=article("News", text), content_type="text/html")

    with (
        FakeXApi() as x_api,
        WebServer(page) as site,
        FakeServices(lambda seen, rank: f"{site.url}/{seen.slug}/{rank}", results=2, delay_s=0.2) as services,
    ):
        for name, value in {TOKEN_ENV: TOKEN, **services.environment()}.items():
            monkeypatch.setenv(name, value)
        notes, posts_usd = shared_data / "community-notes", 20 * POST_USD
        xpose_ray.import_data("community-notes", notes, workspace, overrides=x_api.settings(cap_usd=posts_usd))
        assert len(x_api.billed) == 20

        settings = {
            **services.settings(),
            **on_endpoint(chat, "claims", "excerpts"),
            **SMALL_TRENT,
            "search": {"text_providers": ["serper"], "image_providers": ["serper"]},
            "search.serper": {"text_usd": CALL_USD, "reverse_usd": CALL_USD},
            "search.calls.pool": {"replicas": 4, "cpus": 0.25, "batch_size": 2},
            "fetch": {"allow_private_addresses": True, "host_gap_s": 0},
            "encoder": {"kind": "open_clip", "clip": TINY_CLIP},
        }
        at_most = xpose_ray.estimate(workspace, overrides=settings)
        report = xpose_ray.build(workspace, overrides=settings | {"spending.cap_usd": posts_usd + 25 * CALL_USD})
        assert len(services.searches) == 25
        still_needed = xpose_ray.estimate(workspace)
        assert still_needed.exact
        assert still_needed.calls == report.calls_held_back > 0
        assert xpose_ray.status(workspace)["unfinished_posts"] > 0

        xpose_ray.build(workspace, overrides={"spending.cap_usd": still_needed.cap_needed_usd})
        assert len(services.searches) == 25 + still_needed.calls <= at_most.calls
        assert xpose_ray.status(workspace)["spent_usd"] == still_needed.cap_needed_usd
        assert set(rows("hits", workspace, "route")) == {"text", "image"}
        assert set(rows("pages", workspace, "kind")) == {"full"}
        assert_quotes_equal_their_spans(workspace)

        def seen_so_far():
            return len(services.paths), len(site.paths), len(x_api.paths), len(chat.requests), table_files(workspace)

        before = seen_so_far()
        xpose_ray.build(workspace)
        assert seen_so_far() == before

    model = xpose_ray.train(workspace, quiet=True)
    assert model.card["classes"] == ["factually_correct", "miscaptioned"]
    assert sum(model.card["data"]["posts"].values()) == 20
