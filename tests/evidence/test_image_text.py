import io
import os
import shutil

import pytest
from PIL import Image, ImageDraw, ImageFont

import xpose_ray
from benchmarks.cards import card, font
from benchmarks.screenshots import Piece, screenshot
from tests.helpers import NO_MODELS, build_inline, make_stage, picture, rows, write_csv
from xpose_ray.assessing.problems import problem_line, problems_of
from xpose_ray.common.images import load_image
from xpose_ray.config import load_config
from xpose_ray.errors import SetupError
from xpose_ray.evidence.image_text.ocr import Reading, kept_ocr
from xpose_ray.evidence.image_text.scripts import is_vietnamese
from xpose_ray.evidence.image_text.tesseract import SCRIPTS, installed_packs
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.text.posts import sentences_of

pytestmark = pytest.mark.slow

TRAM = "The tram will stop running on Sundays from next March."
RUSSIAN = "Городской совет закроет все школы с понедельника."
ONLY_OCR = NO_MODELS | {f"{stage}.enabled": False for stage in ("search", "fetch", "captions")}
ONLY_OCR |= {"image_text.enabled": True}


@pytest.fixture(scope="module")
def packs():
    """The Noto fonts are needed wherever these are."""
    if (found := installed_packs()).keys() != SCRIPTS.keys():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "needs the Tesseract packs and fonts that .ci/run installs"
        )
    return found


def read(image, packs=None):
    image.save(data := io.BytesIO(), "PNG")
    return kept_ocr(1).read(data.getvalue(), packs or {})


def page(size, *pieces, ground="white", ink="black"):
    image = Image.new("RGBA", size, ground)
    for place, text in pieces:
        ImageDraw.Draw(image).text(place, text, ink, ImageFont.load_default(28), spacing=10)
    return image


def typeset(*pieces, ground="white"):
    image = Image.new("RGB", (640, max(piece.y for piece in pieces) + 70), ground)
    for x, y, size_px, colour, text, is_bold in pieces:
        ImageDraw.Draw(image).text((x, y), text, colour, font("Noto Sans:bold" if is_bold else "Noto Sans", size_px))
    return image


def tweet(*pieces, ground="white", ink="black"):
    header = Piece(90, 10, 24, ink, "Mira Holt", True), Piece(90, 42, 24, "gray", "@miraholt")
    dateline = Piece(20, pieces[-1].y + 60, 22, "gray", "3:12 PM · Mar 4, 2025 · 1.2M Views")
    return typeset(*header, *pieces, dateline, ground=ground)


def tram(**colours):
    return page((480, 160), ((20, 30), TRAM.replace(" on ", " on\n")), **colours)


@pytest.mark.parametrize("degrees", [90, 180, 270, 150])
def test_a_turned_image_is_read_upright(degrees):
    assert read(tram().rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white")).statement == TRAM


@pytest.mark.parametrize("ink", ["white", "black", "gray"])
def test_letters_of_any_shade_are_read_on_transparency(ink):
    assert read(tram(ground=(0, 0, 0, 0), ink=ink)).statement == TRAM


def test_other_readers_still_see_transparency_as_white():
    tram(ground=(0, 0, 0, 0), ink="white").save(data := io.BytesIO(), "PNG")
    assert load_image(data.getvalue()).getpixel((0, 0)) == (255, 255, 255)


def test_panels_are_read_one_after_another():
    panels = [
        "The mayor has\ndoubled the rent.",
        "The clinic has\nhired nurses.",
        "The ferry is\nfree.",
        "The pier is\nshut.",
    ]
    places = [(20, 20), (300, 20), (20, 240), (300, 240)]
    assert read(page((560, 340), *zip(places, panels, strict=True))).statement == " ".join(" ".join(panels).split())


def test_a_figure_in_a_table_stays_with_its_label():
    table = page((480, 320), ((20, 20), "Orlen\nTarn\nVellmark"), ((360, 20), "12%\n47%\n30%"))
    assert read(table).statement == "Orlen 12% Tarn 47% Vellmark 30%"


@pytest.mark.parametrize(("size", "far"), [((400, 9000), (20, 8800)), ((9000, 200), (8600, 40))])
def test_a_very_long_image_keeps_its_small_print(size, far):
    image = page(size, ((20, 40), "The footbridge is closed."), (far, "A ferry will cross instead."))
    assert read(image).statement == "The footbridge is closed. A ferry will cross instead."


@pytest.mark.parametrize(
    ("app", "theme", "language", "text"),
    [
        ("x", "light", "en", TRAM),
        ("x", "dark", "de", "Mayor resigns"),
        ("facebook", "dark", "es", "312 dead, 45 missing, 1,204 injured"),
        ("instagram", "light", "de", TRAM),
        ("telegram", "dark", "en", TRAM),
        ("whatsapp", "light", "es", "Polls close at 8:00 PM"),
    ],
)
def test_a_screenshot_states_only_what_was_posted(packs, app, theme, language, text):
    reading = read(screenshot(text, app, theme, language, "Noto Sans"))
    assert reading.statement == text
    assert len(reading.all_text.splitlines()) >= 5


def test_a_time_at_the_end_of_a_message_is_left_out():
    image = page((560, 120), ((20, 40), "The ferry will not run today"), ground="#d9fdd3")
    ImageDraw.Draw(image).text((380, 48), "9:41 AM", "#667781", ImageFont.load_default(20))
    assert read(image).statement == "The ferry will not run today"


@pytest.mark.parametrize(("colour", "middle"), [("red", "NOT"), ("gray", "not"), ("red", "after 5:00 PM")])
def test_a_card_keeps_a_line_in_another_colour(packs, colour, middle):
    lines = Piece(60, 10, 32, "black", "The tap water is"), Piece(90, 70, 36, colour, middle)
    stamps = Piece(60, 230, 20, "gray", "@quillonwater"), Piece(60, 280, 20, "gray", "14 March 2025")
    image = typeset(*lines, Piece(60, 135, 32, "black", "safe to drink."), *stamps)
    assert read(image).statement == f"The tap water is {middle} safe to drink."


def test_a_card_with_a_bold_title_over_a_grey_figure_has_no_header(packs):
    lines = [
        Piece(20, 10, 36, "black", "Schools will close", True),
        Piece(20, 58, 28, "gray", "in 2031, not this year"),
    ]
    lines.append(Piece(20, 150, 28, "black", "Tell everyone"))
    assert read(typeset(*lines)).statement == " ".join(line.text for line in lines)


def test_a_time_on_a_card_does_not_make_it_a_screenshot():
    image = page((480, 300), ((20, 20), "Polls close at"), ((20, 220), "Do not be late."))
    ImageDraw.Draw(image).text((20, 100), "5:00 PM", "red", ImageFont.load_default(48))
    assert read(image).statement == "Polls close at 5:00 PM Do not be late."


def test_a_post_keeps_its_bold_and_its_coloured_lines(packs):
    lines = [
        Piece(20, 100, 26, "white", "Police have NOT confirmed", True),
        Piece(20, 135, 26, "white", "that the mayor was arrested in"),
        Piece(20, 170, 26, "#1d9bf0", "#Vellmark"),
    ]
    assert read(tweet(*lines, ground="black", ink="white")).statement == " ".join(line.text for line in lines)


@pytest.mark.parametrize("comment", ["This is false.", ""])
def test_a_quoted_post_is_stated_only_if_nothing_is_said_of_it(packs, comment):
    quoted = "The harbour bridge has collapsed."
    header = Piece(44, 170, 24, "black", "Daily Alarm", True), Piece(196, 170, 24, "gray", "@alarm · 2h")
    reading = read(tweet(Piece(20, 100, 26, "black", comment), *header, Piece(44, 204, 24, "black", quoted)))
    assert reading.statement == (comment or quoted)
    assert quoted in reading.all_text


def test_the_messages_of_a_chat_are_sentences_without_their_times(packs):
    messages = ["The number in hospital is 12", "not true", "schools close at 11:30."]
    rows = [Piece(20, 20 + 80 * number, 28, "black", text) for number, text in enumerate(messages)]
    times = [Piece(x, y, 19, "gray", "10:45") for x, y in ((350, 60), (145, 112), (340, 192))]
    statement = read(typeset(*rows, *times)).statement
    assert sentences_of(statement) == ("The number in hospital is 12.", "Not true.", "Schools close at 11:30.")


def test_the_buttons_of_a_post_that_cannot_be_read_are_no_statement(packs):
    assert read(screenshot(RUSSIAN, "x", "dark", "en", "Noto Sans")) == Reading(has_unread_text=True)


def test_a_watermark_does_not_make_a_quotation_lose_its_speaker():
    image = page((480, 320), ((20, 20), "Rivers never lie."), ((300, 120), "Ada Quill"), ((20, 260), "@quotes"))
    assert read(image).statement.startswith("Rivers never lie. Ada Quill")


@pytest.mark.parametrize(
    ("family", "text", "degrees"),
    [
        ("Noto Sans", RUSSIAN, 180),
        ("DejaVu Sans", "Нет войне", 0),
        ("Noto Naskh Arabic", "ستغلق المدينة جميع المدارس ابتداء من يوم الاثنين المقبل", 0),
        ("Noto Sans CJK KR", "경찰은 어젯밤 다리가 무너졌다는 소문을 부인했다.", 0),
        ("Noto Sans Devanagari", "शहर के सभी स्कूल अगले सोमवार से बंद रहेंगे।", 90),
        ("Noto Sans", "Bệnh viện tỉnh vừa tuyển thêm nhiều y tá mới.", 0),
    ],
)
def test_other_scripts_are_read_by_tesseract_and_are_a_problem_without_it(packs, family, text, degrees):
    image = card(text, font(family, 44)).crop((50, 130, 850, 370)).rotate(degrees, expand=True)
    assert read(image, packs).statement == text
    assert read(image) == Reading(has_unread_text=True)


@pytest.mark.parametrize(
    ("script", "family", "text", "is_read"),
    [
        ("Arabic", "Noto Sans Arabic", "ارتفع العدد إلى ١٢٥ شخصا اليوم", False),
        ("Arabic", "DejaVu Sans", "ارتفع العدد إلى 125 شخصا اليوم", True),
        ("Devanagari", "Noto Sans Devanagari", "सरकार ने १२५ लोगों को बुलाया", True),
        ("Korean", "Noto Sans CJK KR", "정부는 5G 요금을 30% 인상했다", True),
        ("Korean", "Noto Sans CJK KR", "정부는 KTX 요금을 인상했다", True),
    ],
)
def test_a_figure_or_a_latin_name_is_read_rightly_or_is_a_problem(packs, script, family, text, is_read):
    reading = read(card(text, font(family, 34)).crop((0, 180, 900, 320)), {script: packs[script]})
    assert reading.statement.replace(" ", "") == (text.replace(" ", "") if is_read else "")
    assert reading.has_unread_text != is_read


@pytest.mark.parametrize(
    ("family", "text"),
    [
        ("Noto Sans Hebrew", "העירייה תסגור את כל בתי הספר מיום שני הבא"),
        ("Noto Sans", "Ο δήμος θα κλείσει όλα τα σχολεία"),
    ],
)
def test_a_script_that_nothing_reads_gives_no_nonsense(packs, family, text):
    assert read(card(text, font(family, 44)), packs) == Reading(has_unread_text=True)


@pytest.mark.parametrize(
    "text", ["Il y a un an à Pau, le maire a démissionné", "A câmara vai fechar já", "Grad će između"]
)
def test_other_accented_languages_are_not_taken_for_vietnamese(text):
    assert not is_vietnamese(text)


def test_a_picture_with_no_words_gives_no_text_and_no_problem():
    assert read(load_image(picture(size=(640, 480)))) == Reading()


def test_unread_words_name_the_remedy_and_are_read_once_it_is_installed(packs, workspace, tmp_path, monkeypatch):
    card(RUSSIAN, font("Noto Sans", 44)).save(tmp_path / "card.png")
    xpose_ray.import_data("posts", write_csv(tmp_path / "posts.csv", ["text", "image"], [TRAM, "card.png"]), workspace)
    begun_with_tesseract = make_stage("image_text", open_workspace(workspace), load_config(None, ONLY_OCR))
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        assert not shutil.which("tesseract")
        build_inline(workspace, ONLY_OCR)
        with pytest.raises(SetupError, match="apt-get install tesseract-ocr"):
            begun_with_tesseract.load()
    (problem,) = problems_of(open_workspace(workspace), rows("posts", workspace, "post_id"))
    assert problem["reason"] == "words_need_tesseract_packs"
    assert "tesseract-ocr-script-cyrl" in problem_line(problem)
    # A failure would withhold the finding from the post's own text.
    assert [row["status"] for row in rows("outcomes", workspace) if row["stage"] == "image_text"] == ["empty"]

    build_inline(workspace, ONLY_OCR)
    assert rows("image_texts", workspace, "text") == [RUSSIAN]
    assert not rows("failures", workspace)
