"""Tells consent walls and error pages from articles, including articles about cookies, JavaScript or errors.

A wall speaks to the visitor and says little else, so the test is the share of the text that does.
"""

import re

from xpose_ray.text.sentences import sentence_spans

MAX_WALL_CHARS = 4000
MIN_WALL_SHARE = 0.5
MAX_ERROR_PAGE_CHARS = 600


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_WALLS = {
    "consent_wall": _any_of(
        r"\b(we|our partners|(this|our) (web)?site)\b.{0,60}\b(uses?|stores?|process)\b.{0,60}\b(cookies|data)",
        r"\b(we|our partners|(this|our) (web)?site)\b.{0,80}\b(files|cookies|information) on your (device|computer)",
        r"^(carry on|continue|keep|if you (carry on|continue|keep)) (to )?(read|brows|us)\w*\b.{0,40}\bwe(.ll| will)\b",
        r"^(accept|reject|allow|manage|decline)\b.{0,30}(all|cookies|options|preferences|settings|choices)\W*$",
        r"\b(by|if you) (click|continu|choos|select|us)\w*\b.{0,80}\b(accept|agree|consent|reject)",
        r"\byou can\b.{0,40}\b(change|withdraw|manage)\b.{0,40}\b(consent|preferences|choices|settings)",
        r"\bwe (value|care about|respect) your privacy|\bbefore you continue\b",
        r"\b(see|read) our (privacy|cookie) policy",
        r"\b(wir (verwenden|nutzen)|nous utilisons|utilizamos|usamos|utilizziamo)\b.{0,40}\bcookie",
        r"\balle akzeptieren|\btout accepter|\baceptar tod[oa]|(我们|本网?站)使用.{0,10}cookie",
    ),
    "error_page": _any_of(
        r"^(please |you (need to|must) )?(enable|turn on|activate) (js|javascript|cookies)\b",
        r"\bplease enable (js|javascript)",
        r"^javascript is (disabled|not (available|enabled)|required)|\b(this (site|page|app)) requires javascript",
        r"\bwe.{1,4} detected that javascript|\bswitch to a supported browser|\byour browser is (not |un)supported",
        r"\b(verify|confirm|checking if|verifying) (that )?you( are|.re) (a )?(human|not a robot)",
        r"^checking your browser",
        r"\bthe (page|article) you( are|.re| were)? (looking for|requested)|\byou (do not|don.t) have permission to",
        r"\bthe requested (url|page|resource)\b.{0,80}\b(not|rejected)",
        r"^\W*(error )?([45]\d\d\W*)?(page not found|not found|forbidden|access denied|bad gateway)\W*$",
        r"(请|需要)(您)?(启用|开启)\s*javascript|您(访问|查看|要找|请求)的(页面|网页|文章|内容).{0,12}(不存在|删除|找不到)",
    ),
}

_ERROR_TITLE = _any_of(
    r"^\W*(error\W*)?(40[0-4]|410|429|50[0-4])(\W*error)?\W*$",
    r"^\W*(error\W*)?([45]\d\d\W*)?((page|file) not found|not found|forbidden|access denied|service unavailable)\W*$",
    r"^(just a moment|attention required|are you a robot|robot check|security check|sina visitor system)\W*$",
    r"^(页面不存在|页面未找到|页面没有找到|安全验证|百度安全验证|访问被拒绝|出错了)\W*$",
)
_SITE_NAME_SEPARATOR = re.compile(r"\s[|–—-]\s|[|_]")


def is_consent_notice(text: str) -> bool:
    return bool(_WALLS["consent_wall"].search(text))


def wall_reason(title: str, text: str) -> str | None:
    """`consent_wall` or `error_page`, or None for a page with something to say."""
    if len(text) <= MAX_ERROR_PAGE_CHARS and _ERROR_TITLE.search(_SITE_NAME_SEPARATOR.split(title)[0]):
        return "error_page"
    if not text or len(text) > MAX_WALL_CHARS:
        return None
    sentences = [text[start:end] for start, end in sentence_spans(text)]
    needed = MIN_WALL_SHARE * len(text)
    return next((reason for reason, pattern in _WALLS.items() if _matches_enough(pattern, sentences, needed)), None)


def _matches_enough(pattern: re.Pattern[str], sentences: list[str], needed_chars: float) -> bool:
    """Stops once the sentences that are left cannot make up the characters needed."""
    possible = sum(map(len, sentences))
    for sentence in sentences:
        if possible < needed_chars:
            break
        if not pattern.search(sentence):
            possible -= len(sentence)
    return possible >= needed_chars
