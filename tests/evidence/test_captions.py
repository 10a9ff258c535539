import pytest
from trafilatura import load_html

from benchmarks.captions import score_mr2
from xpose_ray.evidence.captions.descriptions import Description, caption_lines, describe
from xpose_ray.evidence.captions.pictures import locate, page_pictures
from xpose_ray.text.languages import is_other_language

IMAGE = "https://news.example/media/boats.jpg"
BOATS = "Boats in Chandler Street"


def lines(body, image=IMAGE, head="", title=None):
    tree = load_html(f"<html><head>{head}</head><body><div>{body}</div><p>Text.</p></body></html>")
    pictures = page_pictures(tree, "https://news.example/2019/flood")
    return caption_lines(title, describe(locate(pictures, [image]), pictures))


@pytest.mark.parametrize(
    "attributes",
    [
        'src="/media/boats.jpg"',
        'src="../media/boats-300x200.webp?quality=70"',
        'src="data:image/gif;base64,R0lG" data-src="//www.news.example/media/boats.jpg"',
        'src="/blank.gif" data-original="/media/boats.jpg"',
        'srcset="/small.jpg 300w,/media/boats.jpg 900w"',
        'data-lazy-srcset="/small.jpg, /media/boats.jpg 2x"',
        'src="/_next/image?url=https%3A%2F%2Fnews.example%2Fmedia%2Fboats.jpg&amp;w=640"',
    ],
)
def test_the_image_is_located_under_any_of_its_addresses(attributes):
    assert lines(f'<img src="/media/other.jpg" alt="A tram"><img {attributes} alt="{BOATS}">') == [BOATS]


@pytest.mark.parametrize(
    ("sought", "shown", "same"),
    [
        (
            "https://a.example/w_600,h_338/jay-chou-quarantine.jpg",
            "https://b.example/w_90/jay-chou-quarantine.jpg",
            True,
        ),
        ("https://a.example/image.php?id=1", "https://a.example/image.php?id=2", False),
        ("https://a.example/vi/one/maxresdefault.jpg", "https://a.example/vi/two/maxresdefault.jpg", False),
        ("https://a.example/1.png?from=https://c.example/x", "https://a.example/2.png?from=https://c.example/x", False),
        ("https://a.example/1.jpg", "http://[broken/1.jpg", False),
    ],
)
def test_only_a_telling_name_matches_across_addresses(sought, shown, same):
    assert lines(f'<img src="{shown}" alt="{BOATS}">', sought) == [BOATS] * same


@pytest.mark.parametrize(
    "body",
    [
        f'<figure><div><img src="{IMAGE}"></div><figcaption>Boats in <b>Chandler</b> Street</figcaption></figure>',
        f'<figure><img src="{IMAGE}"><figcaption>{BOATS}<span class="credit">Ann Lee</span></figcaption></figure>',
        f'<figure><img src="{IMAGE}"><img src="/b.jpg"><figcaption>{BOATS}</figcaption></figure>',
        f'<div class="wp-caption"><img src="{IMAGE}"><p class="wp-caption-text">{BOATS}</p></div>',
        f'<picture><source srcset="{IMAGE} 2x"><img src="/small.jpg" title="{BOATS}"></picture>',
        f'<a href="{IMAGE}"><img src="/small.jpg" data-caption="&lt;p&gt;{BOATS}&lt;/p&gt;"></a>',
        f'<textarea><p><img src="{IMAGE}" data-alt="{BOATS}"></p></textarea>',
    ],
)
def test_a_caption_is_read_wherever_the_page_keeps_it(body):
    assert lines(body) == [BOATS]


def test_another_pictures_caption_is_not_taken():
    assert lines(f'<p><img src="{IMAGE}"></p><figure><img src="/b.jpg"><figcaption>A tram</figcaption></figure>') == []


def test_the_sharing_image_has_only_its_own_alt():
    tags = [("", "/b.jpg"), (":alt", "A tram"), ("", IMAGE), (":width", "9"), (":alt", BOATS)]
    assert lines("", head="".join(f'<meta property="og:image{n}" content="{v}">' for n, v in tags)) == [BOATS]


def test_nothing_is_said_twice():
    body = f'<figure><img src="{IMAGE}" alt="{BOATS.lower()}" title="Flood!"><figcaption>{BOATS}, 2019</figcaption>'
    assert lines(body * 2, title="Flood") == ["Flood", f"{BOATS}, 2019"]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Credit: Twitter", None),
        ("1100797980109040640.png", None),
        ("IMG_2041", None),
        ("Featured image", None),
        ("REUTERS/Ann Lee", None),
        (f"{BOATS}. (AP Photo/Ann Lee)", f"{BOATS}."),
        (f"{BOATS} © Ann Lee", BOATS),
        ("洪水中的小船 图片来源：新华社", "洪水中的小船"),
        ("Reuters staff leave their office", "Reuters staff leave their office"),
    ],
)
def test_credits_and_file_names_are_left_out(text, kept):
    assert caption_lines(None, [Description(text)]) == ([kept] if kept else [])


@pytest.mark.parametrize(("language", "other"), [("zh", True), ("en-GB", False), ("und", False), (None, False)])
def test_a_page_is_in_another_language_only_if_the_posts_is_known(language, other):
    assert is_other_language("Storm surge floods the old town", language) == other


def test_mr2s_captions_are_found_where_its_address_leads_to_them(shared_data):
    scores = score_mr2(shared_data / "mr2-sample")
    assert (scores["entries"], scores["precision"]) == (7, 1)
    assert scores["found"] >= 4
