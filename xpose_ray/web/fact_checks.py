"""Which pages are fact-checks. They give a post's label away, so an experiment can leave them out."""

import re

from lxml.html import HtmlElement

from xpose_ray.web.archives import original_url
from xpose_ray.web.credibility import SiteList, host_and_path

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
