import pytest

from xpose_ray.web.archives import original_url
from xpose_ray.web.credibility import SourceFilter
from xpose_ray.web.extract import extract_article
from xpose_ray.web.fact_checks import is_fact_check_url


@pytest.mark.parametrize(
    "url",
    [
        "https://web.archive.org/web/20210304050607id_/http://www.tall-tales.example/a",
        "https://web.archive.org/web/2021/tall-tales.example/a",
        "https://library.example/wayback/20210304050607/https:/tall-tales.example/a",
        "https://archive.ph/2021.03.04-050607/https://tall-tales.example/a",
        "https://archive.is/newest/https%3A%2F%2Ftall-tales.example%2Fa",
        "https://webcache.googleusercontent.com/search?q=cache:abcdefghijkl:https://tall-tales.example/a",
        "https://tall--tales-example.translate.goog/a",
        "https://translate.google.com/translate?sl=de&u=https%3A%2F%2Ftall-tales.example%2Fa&tl=en",
        "https://tall--tales-example.cdn.ampproject.org/c/s/tall-tales.example/a",
        "https://reader.example/https://web.archive.org/web/2021/https://tall-tales.example/a",
    ],
)
def test_a_copy_is_judged_by_the_site_that_it_copies(url):
    assert original_url(url) == "https://tall-tales.example/a"
    assert SourceFilter(False, ["tall-tales.example"]).reason(url) == "low_credibility"
    assert not is_fact_check_url(url)
    assert is_fact_check_url(url.replace("tall-tales", "factcheck").replace("tall--tales", "factcheck"))


@pytest.mark.parametrize(
    "url",
    [
        "https://news.example/2021/03/snopes.com-is-sold",
        "https://news.example/20210304050607/story.html",
        "https://news.example/search?url=https://snopes.com/a",
        "https://archive.org/details/snopes.com",
        "https://archive.ph/Ab3de",
    ],
)
def test_other_addresses_are_their_own(url):
    assert original_url(url) == url


def test_a_short_link_is_judged_by_the_address_in_the_page():
    html = b'<html><head><link rel="canonical" href="https://archive.ph/2021.03.04-050607/https://fullfact.org/a">'
    article = extract_article(html + b"</head><body><p>It is not so.</p></body></html>", "https://archive.ph/Ab3de")
    assert article.page_row("https://archive.ph/Ab3de")["is_fact_check"]
