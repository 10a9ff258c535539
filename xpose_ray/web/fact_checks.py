"""Which pages are fact-checks, and the rows of `fact_checks` in their ClaimReview markup: JSON-LD, microdata or RDFa.

A fact-check gives a post's label away, so an experiment can leave them out.
"""

import html
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from lxml.html import HtmlElement

from xpose_ray.common.dates import read_time
from xpose_ray.web.archives import original_url
from xpose_ray.web.credibility import SiteList, host_and_path
from xpose_ray.web.json_ld import json_ld_objects, json_ld_scripts

_KNOWN = """
    factcheck.org factcheck.afp.com reuters.com/fact-check usatoday.com/story/news/factcheck aap.com.au/factcheck
    dpa-factchecking.com correctiv.org/faktencheck channel4.com/news/factcheck washingtonpost.com/news/fact-checker
    snopes.com politifact.com fullfact.org leadstories.com checkyourfact.com truthorfiction.com hoax-slayer.com
    hoax-slayer.net hoaxeye.com hoaxorfact.com thatsnonsense.com polygraph.info logicallyfacts.com misbar.com
    science.feedback.org sciencefeedback.co healthfeedback.org climatefeedback.org verifythis.com
    africacheck.org pesacheck.org dubawa.org ghanafact.com fatabyyano.net teyit.org dogrulukpayi.com malumatfurus.org
    altnews.in boomlive.in factly.in factcrescendo.com newschecker.in vishvasnews.com smhoaxslayer.com youturn.in
    rumorscanner.com verafiles.org tsek.ph turnbackhoax.id annielab.org tfc-taiwan.org.tw mygopen.com cofacts.tw
    piyao.org.cn fact.qq.com mimikama.org mimikama.at maldita.es newtral.es verificat.cat efeverifica.com
    verifica.efe.com chequeado.com colombiacheck.com verificado.com.mx aosfatos.org lupa.news lupa.uol.com.br
    boatos.org e-farsas.com projetocomprova.com.br poligrafo.sapo.pt pagellapolitica.it facta.news butac.it bufale.net
    hoaxbuster.com factuel.afp.com factual.afp.com checamos.afp.com sprawdzam.afp.com nieuwscheckers.nl faktisk.no
    tjekdet.dk kallkritikbyran.se faktabaari.fi demagog.org.pl demagog.cz demagog.sk konkret24.tvn24.pl fakenews.pl
    ellinikahoaxes.gr faktograf.hr raskrinkavanje.ba istinomer.rs stopfake.org mythdetector.com mythdetector.ge
    provereno.media euvsdisinfo.eu
    apnews.com/hub/not-real-news bbc.com/news/reality_check bbc.co.uk/news/reality_check bbc.com/news/bbcverify
    lemonde.fr/les-decodeurs liberation.fr/checknews francetvinfo.fr/vrai-ou-fake franceinfo.fr/vrai-ou-fake
    20minutes.fr/societe/desintox tagesschau.de/faktenfinder br.de/nachrichten/faktenfuchs rtve.es/noticias/verificartve
    g1.globo.com/fato-ou-fake estadao.com.br/estadao-verifica noticias.uol.com.br/confere thequint.com/news/webqoof
    france24.com/en/tv-shows/truth-or-fake animalpolitico.com/verificacion-de-hechos poynter.org/tfcn
    """.split()  # noqa: SIM905
FACT_CHECKERS = SiteList(_KNOWN)
_THEIR_SITES = SiteList(entry.partition("/")[0] for entry in _KNOWN)

_WORDS = r"(?:fact[-_]?check(?:s|er|ing)?|fakten-?check|cek-?fakta)"
_NAMED = re.compile(_WORDS)
# A whole section, or a label anywhere in a headline. There, "fact-checking" and "fact-checkers" are more often news.
_SECTION_OR_LABEL = re.compile(
    rf"/(?:[a-z]+-)?{_WORDS}(?:/|$)|[/_-](?:fact[-_]?check|fakten-?check|cek-?fakta)(?![a-z])"
)

MAX_ITEMS = 100
MAX_PROPERTIES = 200

# A feed, a graph and a page each hold their reviews under one of these.
_CONTAINERS = ("dataFeedElement", "item", "itemListElement", "@graph", "mainEntity", "review", "hasPart")
# A host and a path. A relative link such as "index.php/a" has no host.
_BARE_ADDRESS = re.compile(r"(?://)?((?:[\w-]+\.)+(?!php|html?|aspx?)[a-z]{2,}/\S*)", re.IGNORECASE)
_CLAIM_REVIEW_TYPE = re.compile(r'"@type"\s*:\s*(?:\[[^\]]{0,200})?"(?:[^"]{0,40}[/:])?ClaimReview"')
_MARKED = 'contains(@itemtype, "ClaimReview") or contains(@typeof, "ClaimReview")'


def is_fact_check_url(url: str | None) -> bool:
    if not url:
        return False
    host, path = host_and_path(original_url(url))
    return url in FACT_CHECKERS or bool(_NAMED.search(host) or _SECTION_OR_LABEL.search(path))


def is_known_fact_checker(site: str) -> bool:
    """Only by the list, since anyone can put the words in a name."""
    return host_and_path(site)[0] in _THEIR_SITES


def publisher_at(site: str | None, name: str | None) -> str | None:
    """Any page can claim another's name, so a name stands only if it has the site's in it, and no known checker's."""
    if not (site and name) or is_known_fact_checker(site):
        return site and (name or site)
    letters = re.sub(r"[\W_]", "", name.casefold())
    is_own = any(len(label) > 2 and label.replace("-", "") in letters for label in site.split(".")[:-1])
    is_borrowed = any(len(label := entry.partition(".")[0]) > 4 and label in letters for entry in _KNOWN)
    return name if is_own and not is_borrowed else site


def calls_itself_a_fact_check(tree: HtmlElement) -> bool:
    """By the address that it gives as its own, which is all that an archive's short link tells."""
    own = tree.xpath('/descendant::link[@rel="canonical"]/@href | /descendant::meta[@property="og:url"]/@content')
    return any(map(is_fact_check_url, own))


def has_claim_review(tree: HtmlElement) -> bool:
    # By pattern, since quotation marks in the claim often leave the JSON invalid.
    return any(map(_CLAIM_REVIEW_TYPE.search, json_ld_scripts(tree))) or any(
        "ClaimReview" in kind for kind in tree.xpath("/descendant::*/@itemtype | /descendant::*/@typeof")
    )


def fact_checks_on(tree: HtmlElement, is_marked: bool, page_date: datetime | None) -> tuple[list[dict[str, Any]], bool]:
    """Those in a page's markup, and whether any could not be read. A saved page may not know their address yet."""
    objects = list(json_ld_objects(tree))
    by_id = {str(each["@id"]): each for each in objects if "@id" in each and "name" in each}
    outermost = tree.xpath(f"/descendant::*[{_MARKED}][not(ancestor::*[{_MARKED}])]") if is_marked else []
    objects += map(_marked_item, outermost[:MAX_ITEMS])
    read = [fact_check_row(review, "about:blank", by_id) for review in claim_reviews(objects)]
    # A page may say the same in two kinds of markup.
    rows: dict[object, dict[str, Any]] = {}
    for row in filter(None, read):
        rows.setdefault((row["claim"], row["rating"]), row | {"reviewed_at": row["reviewed_at"] or page_date})
    return list(rows.values()), None in read or (is_marked and not rows)


def claim_reviews(data: object) -> Iterator[dict[str, Any]]:
    """The ClaimReview objects in any JSON-LD."""
    waiting = [data]
    while waiting:
        if isinstance(item := waiting.pop(), list):
            waiting += reversed(item)
        elif isinstance(item, dict) and ("claimReviewed" in item or "ClaimReview" in str(item.get("@type"))):
            yield item
        elif isinstance(item, dict):
            waiting += [item.get(name) for name in _CONTAINERS]


def fact_check_row(
    review: dict[str, Any], page_url: str | None = None, by_id: Mapping[str, dict[str, Any]] = {}
) -> dict[str, Any] | None:
    """None without a claim or an address. The title never stands in for the claim, since it usually denies it.

    `by_id` has the objects of the page's graph, to which the review may only refer.
    """

    def part(name: str) -> dict[str, Any]:
        found = _first(review.get(name), dict) or {"name": review.get(name)}
        return by_id.get(str(found.get("@id")), {}) | found

    rating, claimed, author, publisher = map(part, ("reviewRating", "itemReviewed", "author", "publisher"))
    if "Person" in str(author.get("@type")):
        author = _first(author.get("worksFor") or author.get("affiliation"), dict) or {}
    url = with_scheme(_first(review.get("url"), str) or "")
    url, claim = (url if "://" in url else page_url or ""), _text(review.get("claimReviewed"))
    if not (url and claim):
        return None
    return {
        "fact_check_url": url,
        "claim": claim,
        "rating": _text(rating.get("alternateName")) or _text(rating.get("name")),
        "title": _text(review.get("name")) or _text(review.get("headline")),
        "summary": _text(review.get("description")) or _text(rating.get("ratingExplanation")),
        "publisher": _text(publisher.get("name")) or _text(author.get("name")) or site_of(url),
        "claimant": _text((_first(claimed.get("author"), dict) or {}).get("name")),
        "claimed_at": read_time(_text(claimed.get("datePublished"))),
        "reviewed_at": read_time(_text(review.get("datePublished"))),
    }


def with_scheme(address: str) -> str:
    """Markup often gives an address without its "https://"."""
    bare = _BARE_ADDRESS.fullmatch(address := address.strip())
    return f"https://{bare[1]}" if bare else address


def site_of(url: str) -> str | None:
    try:
        return (urlsplit(url).hostname or "").removeprefix("www.") or None
    except ValueError:
        return None


def _first(value: object, kind: type) -> Any:
    """JSON-LD allows a list wherever it allows one value."""
    return next((item for item in (value if isinstance(value, list) else [value]) if isinstance(item, kind)), None)


def _text(value: object) -> str | None:
    text = _first(value, str) or _first((_first(value, dict) or {}).get("@value"), str)
    return " ".join(html.unescape(text or "").replace("\0", "").split()) or None


def _marked_item(scope: HtmlElement) -> dict[str, Any]:
    """An item of microdata or RDFa, in the shape that JSON-LD gives it."""
    item: dict[str, Any] = {}
    waiting = list(reversed(scope))
    while waiting:
        element = waiting.pop()
        is_scope = any(element.get(name) is not None for name in ("itemscope", "itemtype", "typeof"))
        if names := (element.get("itemprop") or element.get("property") or "").split()[:MAX_PROPERTIES]:
            value = _marked_item(element) if is_scope else _marked_value(element)
            for name in names:
                item.setdefault(name.removeprefix("schema:"), []).append(value)
        if not is_scope:
            waiting += reversed(element)
    return item | {"@type": scope.get("itemtype") or scope.get("typeof")}


def _marked_value(element: HtmlElement) -> str:
    # A linked name or claim means its words, whatever the standard says.
    is_address = element.tag == "link" or "url" in (element.get("itemprop") or element.get("property"))
    stated = element.get("content") or element.get("datetime") or (is_address and element.get("href"))
    return str(stated or element.text_content())
