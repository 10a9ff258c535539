"""Each provider against its fake, through the caller and the limiter, without a workspace."""

import asyncio
import os
import time
from datetime import UTC, datetime
from io import BytesIO

import pytest
from aiohttp import web
from PIL import Image

from tests.evidence.calls.services import KEY, KEY_VARIABLES, KINDS, NO_CREDIT, document, failure, refusal
from tests.helpers import picture
from tests.web_server import WebServer
from xpose_ray.common.images import load_image
from xpose_ray.config import load_config
from xpose_ray.errors import SetupError
from xpose_ray.evidence.calls.caller import Call, Caller
from xpose_ray.evidence.calls.image_access import as_jpeg, can_fetch
from xpose_ray.evidence.calls.rate_limiter import RateLimiter
from xpose_ray.evidence.search.hits import Hit, interleave
from xpose_ray.evidence.search.service import service_query
from xpose_ray.evidence.search.settings import Provider

EVERY = [(service, kind) for service, kinds in KINDS.items() for kind in kinds.values()]
ONE_EACH = list({service: (service, kind) for service, kind in reversed(EVERY)}.values())
MAY_2 = datetime(2024, 5, 2, tzinfo=UTC)


class Till:
    def __init__(self):
        self.reserved, self.refunded, self._holders = 0, 0, set()

    def reserve(self, provider, usd, holder):
        self.reserved += 1
        self._holders.add(holder)
        return True

    def refund(self, provider, usd):
        self.refunded += 1

    def release(self, holder):
        self._holders.discard(holder)

    def holders(self):
        return set(self._holders)


class Asking:
    def __init__(self, services, service, kind="text", settings=None):
        self.settings = load_config(None, services.settings() | (settings or {})).search
        self.provider = Provider(service, self.settings.services()[service], kind)
        self.url = f"{services.url}/photo.jpg" if kind == "reverse" and service != "vision" else None
        self.till = Till()
        self.limiter = RateLimiter(self.till, self.settings.services())
        self.answers = {}

    def many(self, calls, workers=1, **details):
        async def work(worker):
            batch = {f"q{n}": Call(self.provider, f"q{n}", self.url, **details) for n in range(worker, calls, workers)}
            await Caller(self.settings, self.limiter, lambda blob: picture()).call_all(batch, self.answers.__setitem__)

        async def all_workers():
            # As in a build, one worker's error ends the others only once their replies have landed.
            for error in filter(None, await asyncio.gather(*map(work, range(workers)), return_exceptions=True)):
                raise error

        asyncio.run(all_workers())
        return list(self.answers.values())

    def one(self):
        return self.many(1)[0]


@pytest.mark.parametrize(("service", "kind"), EVERY)
def test_results_and_no_results(services, service, kind):
    asking = Asking(services, service, kind)
    hits = asking.one()
    assert len({hit.url for hit in hits}) == 3
    assert services.counts() == {(service, kind): 1}
    first = hits[0]
    assert (first.provider, first.query) == (service + "_images" * (kind == "images"), "q0")
    assert first.url.startswith(services.url) and first.title.startswith("Flood report")
    assert bool(first.image_url) == (kind != "text" and service != "factcheck")
    assert first.fact_check_rating == ("False" if service == "factcheck" else None)
    if kind == "text":
        assert first.published_at == (None if service == "wikipedia" else MAY_2)
        assert "<" not in first.snippet
    services.results = 0
    assert asking.one() == []


@pytest.mark.parametrize(("service", "kind"), EVERY)
def test_a_reply_of_unknown_shape_is_an_error(services, service, kind):
    moved = [{"href": "moved"}]
    lists = ("organic_results", "images_results", "exact_matches", "organic", "images", "results", "claims")
    asking = Asking(services, service, kind)
    for reply in ({"data": moved}, [], dict.fromkeys((*lists, "responses"), moved), web.Response(text=f"<p>{KEY}")):
        services.reply = lambda seen, reply=reply: reply
        error = asking.one()
        assert (error.reason, error.retryable) == ("provider_unknown_reply", False)
        assert KEY not in error.detail or service not in KEY_VARIABLES
    assert (len(services.searches), asking.till.refunded) == (4, 0)


@pytest.mark.parametrize(("service", "kind"), ONE_EACH)
@pytest.mark.parametrize(("status", "reason"), [(429, "provider_busy"), (503, "provider_unavailable")])
def test_a_passing_fault_is_retried_and_then_a_retryable_failure(services, service, kind, status, reason):
    services.reply = lambda seen: failure(status) if len(services.searches) != 2 else None
    asking = Asking(services, service, kind, {"search.calls.max_attempts": 2})
    assert len(asking.one()) == 3
    error = asking.one()
    assert (error.reason, error.retryable) == (reason, True)
    if service in KEY_VARIABLES:
        assert "REDACTED" in error.detail and "0123456789" not in error.detail
    assert len(services.searches) == asking.till.reserved == 4
    assert asking.till.refunded == (3 if status == 429 or service in ("scrapingdog", "serpapi") else 0)


@pytest.mark.parametrize(("service", "kind"), [pair for pair in ONE_EACH if pair[0] in KEY_VARIABLES])
def test_a_bad_key_stops_the_job(services, monkeypatch, service, kind):
    monkeypatch.setenv(KEY_VARIABLES[service], "another-key")
    asking = Asking(services, service, kind, {f"search.{service}.concurrency": 1})
    with pytest.raises(SetupError, match="refused the key"):
        asking.many(5)
    assert (asking.answers, asking.till.reserved, asking.till.refunded) == ({}, 1, 1)


@pytest.mark.parametrize(("service", "kind"), [pair for pair in ONE_EACH if pair[0] in NO_CREDIT])
def test_no_credit_stops_every_worker_once_the_replies_in_flight_are_stored(services, service, kind):
    services.delay_s = 0.3
    services.reply = lambda seen: refusal(NO_CREDIT, service) if len(services.searches) == 3 else None
    asking = Asking(services, service, kind, {f"search.{service}.concurrency": 3})
    with pytest.raises(SetupError, match="no credit"):
        asking.many(12, workers=4)
    assert len(asking.answers) == len(services.searches) - 1 < 11


@pytest.mark.parametrize(
    ("service", "kind", "reply", "reason"),
    [
        ("wikipedia", "text", {"error": {"code": "maxlag", "info": "lagged"}}, "provider_busy"),
        ("vision", "reverse", {"responses": [{"error": {"code": 3, "message": "Bad image"}}]}, "provider_rejected"),
        ("vision", "reverse", {"responses": [{"error": {"code": 14, "message": "Later"}}]}, "provider_unavailable"),
        ("searxng", "text", {"results": [], "unresponsive_engines": [["google", "CAPTCHA"]]}, "provider_unavailable"),
        ("serpapi", "text", {"search_metadata": {"status": "Error"}, "error": "Failed"}, "provider_unavailable"),
        ("serper", "text", {"organic": [], "error": "Scraping failed"}, "provider_unknown_reply"),
    ],
)
def test_an_error_inside_a_200_is_not_no_results(services, service, kind, reply, reason):
    services.reply = lambda seen: reply
    assert Asking(services, service, kind, {"search.calls.max_attempts": 1}).one().reason == reason


def test_scrapingdog_retries_a_410_and_reads_lens_under_serpers_names(services):
    found = {"organic": [{"title": "T", "link": "https://www.google.com/url?q=https://a.example/x", "date": "1y ago"}]}
    services.reply = lambda seen: failure(410) if len(services.searches) == 1 else found
    (hit,) = Asking(services, "scrapingdog", "reverse").one()
    assert (hit.url, hit.published_at) == ("https://a.example/x", None)


def test_searxng_without_json_says_how_to_turn_it_on(services):
    services.reply = lambda seen: web.Response(status=403)
    with pytest.raises(SetupError, match=r"search\.formats"):
        Asking(services, "searxng").one()


def test_retry_after_holds_back_every_worker_and_a_long_one_stops_the_job(services):
    services.reply = lambda seen: failure(429, **{"Retry-After": "0.4"}) if len(services.searches) == 1 else None
    asking = Asking(services, "serper", settings={"search.serper.concurrency": 1})
    asking.many(3, workers=3)
    assert services.searches[1].at - services.searches[0].at >= 0.4
    services.reply = lambda seen: failure(429, **{"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})
    with pytest.raises(SetupError, match="asks for a wait"):
        asking.one()


def test_concurrency_and_rate_hold_across_workers(services):
    services.delay_s = 0.1
    Asking(services, "serper", settings={"search.serper.concurrency": 2}).many(8, workers=4)
    assert services.most_in_flight["serper"] == 2
    started = time.monotonic()
    Asking(services, "searxng", settings={"search.searxng.calls_per_minute": 300}).many(4, workers=4)
    assert services.searches[-1].at - started >= 0.6


def test_a_service_that_is_down_stops_the_job_but_calls_that_always_fail_do_not(services):
    services.reply = lambda seen: failure(500)
    settings = {"search.calls.max_attempts": 1, "search.calls.max_failures_in_a_row": 3, "search.serper.concurrency": 1}
    with pytest.raises(SetupError, match="3 calls in a row"):
        Asking(services, "serper", settings=settings).many(20)
    assert len(services.searches) == 3
    assert len(Asking(services, "serper", settings=settings).many(5, failed_before=True)) == 5


def test_a_service_that_cannot_be_reached_costs_nothing_and_shows_no_key(services):
    with WebServer(None) as gone:
        pass
    asking = Asking(services, "serpapi", settings={"search.serpapi.base_url": gone.url})
    with pytest.raises(SetupError, match="cannot be reached") as caught:
        asking.one()
    assert "0123456789" not in str(caught.value)
    assert asking.till.reserved == asking.till.refunded == 4


def test_a_dropped_connection_or_a_timeout_is_one_request_for_each_reservation_and_stays_paid(services):
    async def misbehave(request):
        if len(server.paths) < 3:
            request.transport.close()
        await asyncio.sleep(5)

    with WebServer(misbehave) as server:
        asking = Asking(services, "serpapi", settings={"search.serpapi": {"base_url": server.url, "timeout_s": 0.3}})
        assert asking.one().reason == "provider_unavailable"
    assert (len(server.paths), asking.till.reserved, asking.till.refunded) == (4, 4, 0)


def test_a_redirect_is_not_followed(services):
    services.reply = lambda seen: web.Response(status=302, headers={"Location": f"{services.url}/elsewhere"})
    with pytest.raises(SetupError, match="base_url"):
        Asking(services, "serper").one()
    assert "/elsewhere" not in services.paths


def test_a_dead_workers_slot_is_freed_with_its_money(services):
    asking = Asking(services, "wikipedia")
    assert asking.limiter.enter("b", "wikipedia", "wikipedia", 0) == 0
    assert asking.limiter.enter("c", "wikipedia", "wikipedia", 0) > 0
    asking.till.release("b")
    assert asking.limiter.enter("c", "wikipedia", "wikipedia", 0) == 0


def test_language_country_and_contact_are_sent(services):
    Asking(services, "serper", settings={"search.serper.language": "el", "search.serper.country": "gr"}).one()
    Asking(services, "wikipedia", settings={"search.wikipedia.contact": "me@example.org"}).one()
    assert services.searches[0].fields == {"q": "q0", "hl": "el", "gl": "gr"}
    assert "me@example.org" in services.searches[1].headers["User-Agent"]
    assert load_config(None, ["search.wikipedia.language=el"]).search.wikipedia.address == "https://el.wikipedia.org"


def test_a_lone_surrogate_in_a_reply_is_kept_for_the_workspace_to_mend(services):
    services.reply = lambda seen: document(seen, ["https://a.example/\ud83d"])
    assert len(Asking(services, "serper").one()) == 1


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ('site:x.com -dam "burst" OR flood* https://t.co/a1', "site x.com dam burst or flood"),
        ("!g :fr <3 insource:/a/ 10..20 a|b #Storm @bob", "g fr 3 insource a 10 20 a b Storm bob"),
        ("It's 10:30, COVID-19 up 1,200.5% in दिल्ली", "It's 10:30 COVID-19 up 1,200.5% in दिल्ली"),
        ("🔥 https://t.co/a1", ""),
        ("a " * 40, "a " * 11 + "a"),
        ("seventeen " * 12, "seventeen " * 4 + "seventeen"),
        ("看 " + "台" * 99, "看 " + "台" * 48),
    ],
)
def test_a_users_text_stays_text_and_is_cut_to_the_limits(text, query):
    assert service_query(text, 12, 50) == query


def test_only_a_public_url_without_a_password_is_inputs_for_a_public_service():
    service = "https://service.example"
    assert can_fetch(service, "https://images.example/a.jpg")
    for source in ("a.jpg", "s3://b/a.jpg", "http://127.0.0.1/a", "http://nas/a", "https://me:pw@images.example/a"):
        assert not can_fetch(service, source)


def test_an_image_is_shrunk_to_the_services_limit():
    noise = BytesIO()
    Image.frombytes("RGB", (900, 600), os.urandom(900 * 600 * 3)).save(noise, "BMP")
    jpeg = as_jpeg(noise.getvalue(), 100_000)
    assert len(jpeg) <= 100_000 and load_image(jpeg).width > 200


def test_a_fact_check_stays_one_whoever_found_it_first():
    url = "https://a.example"
    (hit,) = interleave([[Hit("serper", "q", url)], [Hit("factcheck", "q", url, fact_check_rating="False")]], 5)
    assert (hit.provider, hit.fact_check_rating) == ("serper", "False")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("search.text_providers=vision", "cannot have vision; choose from .*serpapi_images"),
        ("search.image_providers=wikipedia", "cannot have wikipedia"),
        (f"search.serper.api_key_env={KEY}", "api_key_env"),
        (f"search.serper.base_url=https://a.example/?key={KEY}", "no password or query"),
        ("search.serper.text_usd=-1", "greater than or equal to 0"),
    ],
)
def test_a_wrong_setting_is_refused_without_echoing_a_key(setting, message):
    with pytest.raises(SetupError, match=message) as caught:
        load_config(None, [setting])
    assert KEY not in str(caught.value)


@pytest.mark.parametrize(("contact", "pace"), [(None, 10), ("me@example.org", 180)])
def test_wikipedia_is_asked_slowly_without_a_contact(contact, pace):
    assert load_config(None, {"search.wikipedia.contact": contact}).search.wikipedia.pace_per_minute == pace
