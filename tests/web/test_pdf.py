import pytest

from xpose_ray.web.extract import extract_article

# The font's first codes stand for U+2010, the ligature of lam and alef, and two more Arabic letters.
HYPHEN, LAM_ALEF, QAF, GHAIN = "ABCD"
MEANINGS = "4 beginbfchar <41> <2010> <42> <06440627> <43> <0642> <44> <063A> endbfchar"


def line(y, text, size=10):
    """Between two carets the text is raised, and between two bars it is in the font of `MEANINGS`."""
    shown = ""
    for n, part in enumerate(text.split("^")):
        for m, piece in enumerate(part.split("|")):
            shown += f"/F{m % 2} {size * (0.7 if n % 2 else 1)} Tf {size * 0.4 * (n % 2)} Ts ({piece}) Tj "
    return f"BT 50 {y} Td {shown} ET\n"


def paragraph(*texts, top=720):
    return "".join(line(top - 12 * n, text) for n, text in enumerate(texts))


def pdf(*pages, producer=""):
    font = "/Type /Font /Subtype /Type1 /BaseFont /Helvetica"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Count {len(pages)} /Kids [{' '.join(f'{4 + 2 * n} 0 R' for n in range(len(pages)))}] >>",
        f"<< /Length {len(MEANINGS)} >> stream\n{MEANINGS}\nendstream",
    ]
    for page in pages:
        fonts = f"/F0 << {font} >> /F1 << {font} /ToUnicode 3 0 R >>"
        objects += [
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Resources << /Font << {fonts} >> >> "
            f"/Contents {len(objects) + 2} 0 R >>",
            f"<< /Length {len(page)} >> stream\n{page}\nendstream",
        ]
    objects.append(f"<< /Producer ({producer}) >>")
    body = "".join(f"{n} 0 obj {each} endobj\n" for n, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer << /Root 1 0 R /Info {len(objects)} 0 R >>\n%%EOF".encode("latin-1")


def text_of(*pages, **options):
    return " ".join(extract_article(pdf(*pages, **options), None).text.split())


def test_running_lines_on_odd_and_even_pages_do_not_break_a_sentence():
    parts = ["The tests found", "that it", "is not", "safe to", "swim here."]
    headers = ["Harbour Office", "Methods", "Harbour Office", "Results", "Harbour Office"]
    pages = (
        line(770, header) + paragraph(part) + line(30, f"Page {n} of 5" if n % 2 else f"{n} Water report")
        for n, (header, part) in enumerate(zip(headers, parts, strict=True), 1)
    )
    assert text_of(*pages) == " ".join(parts)


@pytest.mark.parametrize(
    "page",
    [
        lambda n: paragraph("Beach Result", f"Beach {'AB'[n]} is closed", "for now"),
        lambda n: line(760, f"Example {n + 1}", 16) + paragraph(f"Beach {'AB'[n]} is closed until further notice"),
        lambda n: paragraph(f"Beach {'AB'[n]} is closed") + line(30, f"Total: {340 + 7 * n}"),
        lambda n: paragraph(f"Beach {'AB'[n]} is closed") + line(400, "Do not swim."),
    ],
    ids=["heading of a table", "numbered heading", "total", "in the middle"],
)
def test_a_line_that_merely_recurs_is_kept(page):
    assert text_of(page(0), page(1)) == f"{text_of(page(0))} {text_of(page(1))}"


def test_a_footnote_does_not_break_a_sentence():
    first = paragraph("Tests at 10^1^ beaches found that it is not") + line(60, "1 In June.", 8)
    assert text_of(first, paragraph("safe.")) == "Tests at 10 beaches found that it is not safe. 1 In June."


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("It hit 340^12^ homes and 8.5^3,4^ farms.^5^ Then", "It hit 340 homes and 8.5 farms. Then"),
        ("In 2019^2^, the office^7^ said", "In 2019, the office said"),
        ("Over 25 km^2^ and 3 m^3^, 10^6^ or 10^-3^ cells", "Over 25 km² and 3 m³, 10⁶ or 10⁻³ cells"),
        ("The A380 flew 1,200 km2", "The A380 flew 1,200 km2"),
    ],
)
def test_raised_numbers(written, read):
    assert text_of(paragraph(written)) == read


@pytest.mark.parametrize(
    ("lines", "producer", "read"),
    [
        ([f"They recommen|{HYPHEN}|", "ded a well-", "known firm"], "", "They recommended a well-known firm"),
        (["They recommen-", "ded an anti-", "NATO rally"], "pdfTeX", "They recommended an anti-NATO rally"),
        (["A long-term and long-", "term plan"], "pdfTeX", "A long-term and long-term plan"),
        (["Before, and be-", "fore the win-", "ter"], "", "Before, and before the winter"),
        (["For 10-", "15 days"], "pdfTeX", "For 10-15 days"),
    ],
)
def test_a_hyphen_at_a_lines_end(lines, producer, read):
    assert text_of(paragraph(*lines), producer=producer) == read


def test_a_word_that_is_broken_over_a_page():
    assert text_of(paragraph("It is un-"), paragraph("safe."), producer="pdfTeX") == "It is unsafe."


def test_an_arabic_ligature_keeps_its_letters_in_order():
    assert text_of(paragraph(f"|{QAF}{LAM_ALEF}{GHAIN}|")) == "غلاق"


def test_a_damaged_file_is_dropped_with_a_reason():
    assert extract_article(b"%PDF-1.4\n", None).dropped == "pdf_damaged_or_locked"
