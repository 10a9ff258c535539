"""The post that a link leads to, by the page's own markup: an article's headline and lead, or a public post's text."""

import re
from dataclasses import dataclass
from datetime import datetime
from html import unescape
from typing import Any

from lxml.html import HtmlElement, fragment_fromstring
from trafilatura import load_html

from xpose_ray.errors import ItemError
from xpose_ray.evidence.captions.pictures import absolute, meta_name
from xpose_ray.sources.files import is_url
from xpose_ray.text.sentences import sentence_spans
from xpose_ray.web.extract import extract_article
from xpose_ray.web.json_ld import json_ld_objects
from xpose_ray.web.walls import wall_reason

MAX_MEDIA = 4
# A heading with less of the title than this is the site's name or a section's.
MIN_HEADLINE_SHARE = 0.4
# With less text than this and no headline, the title names an account or a site.
MIN_ARTICLE_CHARS = 200
NO_POST = "no_post_on_page"

_POSTING = re.compile("SocialMediaPosting|DiscussionForumPosting")
# Mastodon begins with a count of the attachments, in the server's language.
_ATTACHMENTS = re.compile(r"\A[^\n:]{1,25}: ?\d+ \w+( · [^\n]*)?(\n\n|\Z)")
_CUT_SHORT = ("…", "...", "…]")


@dataclass(frozen=True)
class PagePost:
    text: str
    media: list[str]
    """The addresses of its photos or its clip."""
    posted_at: datetime | None


def post_on_page(html: bytes, url: str | None) -> PagePost:
    """Raises ItemError if the page shows neither, as one does that wants a sign-in or is made by a script."""
    article, tree = extract_article(html, url), load_html(html)
    # A post's page may have no text but a notice that it needs scripts, so only the title can tell of an error.
    if tree is None or wall_reason(article.title, ""):
        raise ItemError(NO_POST)
    objects, posted_at = list(json_ld_objects(tree)), article.dates.published_at
    summary = next(iter(_meta(tree, "og:description") + _meta(tree, "description")), "")
    posting = next((each for each in objects if _POSTING.search(str(each.get("@type")))), None)
    # A video's page is made by a script, and its title is the video's.
    is_video = "".join(_meta(tree, "og:type")).startswith("video") and not _meta(tree, "profile:username")
    headline = _headline(tree, article.title, objects) or article.title * is_video
    has_story = len(article.text) >= MIN_ARTICLE_CHARS and not (article.dropped or _meta(tree, "profile:username"))
    # Any page has a title and a description, and so has one that only asks for a sign-in.
    is_declared = posted_at or _meta(tree, "og:type")[:1] == ["article"]
    is_open = is_declared or (headline and not tree.xpath('//input[@type="password"]'))
    if not posting and ((has_story and is_open) or (headline and posted_at)):
        lines = dict.fromkeys([headline or article.title, *_shown_sentences(summary, tree)])
        return PagePost("\n".join(filter(None, lines)), _media(tree, url)[:1], posted_at)
    # Telegram leaves the date to its widget.
    if not (posting or posted_at or tree.xpath("//*[@data-telegram-post]")):
        raise ItemError(NO_POST)
    # The small card of a post shows its author's portrait.
    media = [] if _meta(tree, "twitter:card")[:1] == ["summary"] else _media(tree, url)
    is_from_mastodon = media and _meta(tree, "profile:username")
    text = _written_in(posting or {}) or (_ATTACHMENTS.sub("", summary) if is_from_mastodon else summary)
    if not (text or media):
        raise ItemError(NO_POST)
    return PagePost("\n".join(filter(None, ["" if headline in text else headline, text])), media, posted_at)


def _meta(tree: HtmlElement, name: str) -> list[str]:
    contents = (tag.get("content", "").strip() for tag in tree.iter("meta") if meta_name(tag) == name)
    return list(dict.fromkeys(filter(None, contents)))


def _plain(text: str) -> str:
    return " ".join(unescape(text).split())


def _headline(tree: HtmlElement, title: str, objects: list[dict[str, Any]]) -> str:
    """The title without the site's name. Empty if the page does not give it as a headline."""
    shown = [heading.text_content() for heading in tree.iter("h1", "h2")]
    stated = [_plain(each["headline"]) for each in objects if isinstance(each.get("headline"), str)]
    within = [own for own in [*map(_plain, shown), *stated] if own in title]
    longest = max(within, key=len, default="")
    return longest if longest and len(longest) >= MIN_HEADLINE_SHARE * len(title) else next(iter(stated), "")


def _shown_sentences(summary: str, tree: HtmlElement) -> list[str]:
    """A summary may be the site's slogan or be cut short, so only the sentences that the story has are taken."""
    blocks = tree.xpath("//*[self::p or self::h2 or self::h3][not(ancestor::footer or ancestor::nav)]")
    texts = (_plain(block.text_content()) for block in blocks)
    shown = {text[start:end] for text in texts for start, end in sentence_spans(text)}
    summary = _plain(summary)
    sentences = (summary[start:end] for start, end in sentence_spans(summary))
    return [sentence for sentence in sentences if sentence in shown and not sentence.endswith(_CUT_SHORT)]


def _written_in(posting: dict[str, Any]) -> str:
    text = posting.get("articleBody") or posting.get("text")
    if not isinstance(text, str):
        return ""
    if not text.startswith("<p"):
        return unescape(text).strip()
    markup = re.sub(r"<br\s*/?>|(?<=</p>)", "\n", text)
    return str(fragment_fromstring(markup, create_parent=True).text_content()).strip()


def _media(tree: HtmlElement, url: str | None) -> list[str]:
    """A clip stands in place of its poster. What is not given as a video file is a page with a player."""
    clips = _meta(tree, "og:video") if any(kind.startswith("video/") for kind in _meta(tree, "og:video:type")) else []
    named = clips[:1] or _meta(tree, "og:image") or _meta(tree, "twitter:image")
    return list(filter(is_url, (absolute(reference, url) for reference in named)))[:MAX_MEDIA]
