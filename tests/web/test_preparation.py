import pytest

from xpose_ray.web.extract import extract_article

LINES = [
    "The orchard above Velm lost a third of its blossom in the frost that came on the night of the fair.",
    "Growers lit braziers between the rows until dawn, and saved most of the younger trees by the stream.",
    "The cooperative expects a smaller harvest, and has asked its members to count their losses by June.",
]
STORY = "".join(f"<p>{line}</p>" for line in LINES)
LATE = "The cooperative later said that its first count was mistaken and that the loss is far smaller."
OTHER = "A cyclist from the next valley has won the hill climb for the fourth year running, by a minute."
HEADLINE = "<h1>Frost in the orchard</h1>"


def extracted(body, head=""):
    return extract_article(f"<html><head><title>Frost</title>{head}</head><body>{body}</body></html>".encode(), None)


def after_story(markup, head=""):
    return extracted(f"<article>{HEADLINE}{STORY}{markup}</article>", head).text.partition(LINES[-1])[2].strip()


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<del>nine</del> <ins>four</ins>", "four"),
        ("<strike>no <b>more</b></strike> four", "four"),
        ('<span style="color:red; TEXT-DECORATION: underline line-through">nine</span> four', "four"),
        ('<span class="line-through">nine</span> <span role="deletion">ten</span> four', "four"),
        ('<s style="text-decoration:none">four</s>', "four"),
        ('<span class="rail-strike">four</span>', "four"),
        ("2 × 10<sup>−3</sup>", "2 × 10⁻³"),
        ('10<span style="vertical-align: super">6</span>', "10⁶"),
        ("10<sup>2.5</sup> or 2<sup>n</sup>", "10^(2.5) or 2^n"),
        ("101<sub>2</sub> of CO<sub>2</sub>", "101₂ of CO₂"),
        ("the 21<sup>st</sup>, 2<sup>e</sup> and 3<sup>o</sup>", "the 21st, 2e and 3º"),
        ("3<sup>1</sup>&frasl;<sub>2</sub>", "3 1⁄2"),
        ('3<span class="sr-only">+</span><span>1</span>/2', "3 1/2"),
        ('70<a href="#fn2"><sup>2</sup></a>', "70"),
        ('70<sup><a href="#a">2</a>,<a href="#b">3</a></sup>', "70"),
        ('70<sup>[2]</sup> or 80<a class="footnote-ref" href="#fn3">3</a>', "70 or 80"),
        ("70,<sup>2</sup> or", "70, or"),
        ('table <a href="#t">2</a>', "table 2"),
        ('on <time class="timestamp" datetime="2011-05-06">6 May</time>', "on 6 May"),
        ("<ruby>霜<rp>(</rp><rt>しも</rt><rp>)</rp></ruby>", "霜"),
        ("<ruby><rb>果<rt>か<rb>樹<rt>じゅ</ruby>", "果樹"),
        ('four<span class="Link_visuallyHidden__x1"> (new tab)</span>', "four"),
        ('four<span style="position:absolute;left:-9999px"> (new tab)</span>', "four"),
        ('<span aria-hidden="true">4%</span><span class="screen-reader-text">four in a hundred</span>', "4%"),
        ('<span class="sr-only md:not-sr-only">four</span>', "four"),
        ('<span class="rating">four</span><span class="material-icons" aria-hidden="true">star</span>', "four"),
    ],
)
def test_a_sentence_reads_as_it_is_shown(markup, text):
    assert after_story(f"<p>They counted {markup} in all.</p>") == f"They counted {text} in all."


@pytest.mark.parametrize(
    ("attributes", "is_shown"),
    [
        ("hidden", False),
        ('style="DISPLAY : NONE !important"', False),
        ('style="visibility:hidden"', False),
        ('style="height:0;overflow:hidden"', False),
        ('class="d-none"', False),
        ('class="draft"', False),
        ('class="old"', False),
        ('class="wide"', True),
        ('class="tab"', True),
        ('hidden="until-found"', True),
        ('style="overflow-x: hidden; max-height: 40em"', True),
        ('class="box hidden md:block"', True),
        ('class="box hidden-print overflow-hidden"', True),
    ],
)
def test_only_what_is_hidden_is_left_out(attributes, is_shown):
    css = ".draft{display:none} .old{text-decoration:line-through} @media print{.wide{display:none}}"
    css += ".tab{display:none} .tab.open{display:block}"
    assert after_story(f"<div {attributes}><p>{LATE}</p></div>", f"<style>{css}</style>") == LATE * is_shown


def test_a_story_that_waits_for_a_script_is_kept():
    assert LINES[0] in extracted(f"<p>Loading</p><div hidden><article>{HEADLINE}{STORY}</article></div>").text


@pytest.mark.parametrize(
    "layout",
    [
        '{h1}<div class="story-body">{story}</div><div>Advert</div><div class="story-body two">{late}</div>',
        '{h1}<div><div class="entry-content">{story}</div></div><div><div class="entry-content">{late}</div></div>',
        '<article>{h1}<div itemprop="articleBody">{story}</div><div>{late}</div></article>',
        '<article>{h1}<div class="post-body">{story}</div>{late}</article>',
        '<article>{h1}<div class="post-body">{story}</div><aside class="correction">{late}</aside></article>',
        "<main>{h1}<article>{story}</article><article>{late}</article></main>",
        '<article>{h1}{story}{late}</article><article><h2><a href="/b">Hill climb</a></h2>{other}</article>',
        "<article>{h1}{story}{late}</article><article><h1>Hill climb</h1>{other}</article>",
        '<article>{h1}{story}{late}</article><article class="comment">{other}</article>',
        "<article>{h1}{story}{late}</article><aside>{other}{other}{other}{other}{other}</aside>",
        '<div class="notice">{other}</div><aside>{h1}{story}{late}</aside>',
        '{h1}<div class="notice">{other}</div><aside>{story}{late}</aside>',
        '<article>{h1}{story}<figure><div class="embed"><blockquote>{late}</blockquote></div></figure></article>',
        '<article>{h1}{story}<div class="social-embed">{late}</div></article>',
        '<article>{h1}{story}{late}</article><aside><div class="widget"><blockquote>{other}</blockquote></div></aside>',
    ],
)
def test_the_whole_story_is_kept_in_order_and_no_other(layout):
    text = extracted(layout.format(h1=HEADLINE, story=STORY, late=f"<p>{LATE}</p>", other=f"<p>{OTHER}</p>")).text
    assert [line for line in text.splitlines() if len(line) > 50] == [*LINES, LATE]


def test_a_short_first_block_stays_first():
    blocks = f'<div class="article-body"><p>{LATE}</p></div><h2>Losses</h2><div class="article-body">{STORY}</div>'
    assert extracted(f"<article>{HEADLINE}{blocks}</article>").text.splitlines()[-5:] == [LATE, "Losses", *LINES]


LONG_LINES = [f"On day {day}: {line}" for day in range(1, 5) for line in LINES]
LONG_STORY = "".join(f"<p>{line}</p>" for line in LONG_LINES)
MENU = "<ul>" + "".join(f'<li><a href="/{n}">Valley number {n}</a></li>' for n in range(40)) + "</ul>"


@pytest.mark.parametrize(
    "layout",
    [
        "<nav>{menu}</nav><div>{menu}</div><article>{story}</article><aside>{menu}</aside><footer>{menu}</footer>",
        "<nav>{menu}<div>{story}</div>",
        "<footer>{menu}<div>{story}</div>",
        # The main extractor takes the first frame, and only a fallback finds the story.
        '<div class="entry-content"><p>{late}</p><p>{other}</p><p>{late} {other}</p></div><div>{story}</div>',
    ],
)
def test_a_long_story_is_found_whole_among_menus(layout):
    text = extracted(layout.format(menu=MENU, story=LONG_STORY, late=LATE, other=OTHER)).text
    assert [line for line in text.splitlines() if line.startswith("On day")] == LONG_LINES
    assert "Valley number" not in text


def test_a_list_beside_the_paragraphs_is_not_taken_for_a_menu():
    points = f'<div><ul><li>{LATE}</li><li><a href="/more">More</a> {OTHER}</li></ul></div>'
    assert LATE in extracted(f'<div id="content">{points}<div class="news-copy">{LONG_STORY}</div></div>').text


def test_a_notice_alone_is_no_page():
    notice = "<p>We place small files on your device to count visits. Keep browsing and we will assume you agree.</p>"
    assert extracted(notice).dropped == "consent_wall"


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ("<ol><li>Plums</li><li><a href='/p'>Pears</a></li></ol>", "Plums; Pears"),
        ("Lost:<ul><li>12<ul><li>3</li></ul></li><li>4</li></ul>", "Lost: 12 3 ; 4"),
        ("<dl><dt>Plums</dt><dd>12</dd></dl>", "Plums: 12"),
        ("<p>12</p><p>14</p>", "12 14"),
        ("12<br>14", "12 14"),
        ("<div>12</div><div>14</div>", "12 14"),
        ("<time>6 May</time>", "6 May"),
    ],
)
def test_a_cell_keeps_all_of_its_text(cell, text):
    table = f"<table><tr><th>Row</th><th>Loss</th></tr><tr><td>North</td><td>{cell}</td></tr></table>"
    assert after_story(table).splitlines()[-1] == f"| North | {text} |"
