import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import NO_MODELS, article, build_inline, write_csv
from xpose_ray import import_data
from xpose_ray.evidence.excerpts.ranker.relevance import passages
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.text.sentences import sentence_spans

ABBREVIATED = [
    "It is false that Asst. Cmmr. Okafor and Cdre. Stone threw a stone at the U.S. Navy.",
    "It is not true that the elec. Commission or the hosp. Board paid approx. 300 people under Art. I of the law.",
    "Nobody showed that J. R. De Witt lost Orla v. The Crown, 410 F. Supp. 2d 17 (S.D. Fla. 1999).",
    "Lind et al. (2011) did not find that Mr. He left at 9 a.m. Monday with 12 lb. of tin.",
    "No es cierto que el Subof. Da Silva y la Vicepdta. Ruiz cerraran la Urb. Las Flores.",
    "Es mentira que las FF. AA. Bolivianas pagaran aprox. 40 pesos al vicealm. Soto y al vicepres. Mena.",
    "É falso que o Exmo. Sr. Des. Paulo Reis tenha fechado a R. Augusta.",
    "Il est faux que M. Le Goff et le lieut.-col. Marin aient fermé le boul. Saint-Michel.",
    "Non è vero che l'on. Bassi e il cav. Neri abbiano venduto la Rossi S.p.A. Italia.",
    "Es stimmt nicht, dass der 1. FC Lind am 12. Mai südafrikan. Spieler und sowjet. Trainer holte.",
    "Es ist falsch, dass die kommunist. Partei den 2000. Gast in der Bahnhofstr. Nr. 4 einschl. Hund begrüßte.",
    "Het klopt niet dat burg. Van Dam en weth. Smit de brug sloten.",
    "Det er ikke sandt, at fhv. Minister Holm lukkede broen d. 4. maj kl. 12.",
    "To nieprawda, że podinsp. Nowak zamknął most im. Jana Pawła w woj. Śląskim.",
    "Není pravda, že plk. Novák zavřel 5. 6. 2021 most na tř. Míru.",
    "Nem igaz, hogy 2021. III. 4-én id. Kovács lezárta a XI. Kerületi hidat.",
    "Tümg. Kaya ile 3. Ordu komutanının 100. Yıl Köprüsü'nü kapattığı doğru değil.",
    "Неверно, что в пгт. Лесном ген.-лейт. А. С. Орлов закрыл мост через р. Оку.",
    "Неправда, що у с. Вишневе на просп. Миру зник нардеп. Коваль.",
    "Δεν ισχύει ότι ο υποστρ. Νικολάου και η κ. Ράπτη έκλεισαν τη γέφυρα.",
    "ليس صحيحا أن أ.د. ليلى و م. خالد أغلقا الميناء.",
    "यह झूठ है कि प्रो. एस. के. वर्मा ने 5 कि.मी. सड़क बंद की।",
    "ไม่จริงที่ พล.ต.อ. สมชาย ปิดสะพานเมื่อ 2 ก.พ. 2567",
    "Tidak benar bahwa Kombes. Pol. Budi menutup Gg. Mawar di Kel. Menteng.",
    "Không đúng là PGS. TS. Lê Minh đã đóng cầu ở TX. Sơn Tây.",
    "The paper denied that „der ehem. Kanzler“ and the Pdte. Ortega had met.",
]
INTERRUPTED = [
    "It is false that the mayor said... Well, that the dam would burst.",
    "It is false that the mayor said . . . The dam will burst.",
    'It is false that she wrote "The dam is gone. Run! Ten are dead." on the wall.',
    "It is false that she wrote 'It isn't safe. The dam is gone' on the wall.",
    '"Is the dam gone?" Maria Lind asked.',
    "It is false that Yahoo! News and Panic! At the Docks were sold.",
    "It is false (the mayor checked. The police did too) that the dam burst.",
    "Il est faux qu'il ait dit « Le pont est tombé. Il faut fuir ! » hier soir.",
    "— Мост цел! — сказал мэр.",
    "“大坝垮了。快跑！”这一说法不实。",
    '"水位正常。"她说。',
    "「橋が落ちた。逃げろ。」という情報は誤りです。",
    "1. The dam did not burst.",
    "It is false that " + "the tide came in again, " * 100 + "and that the dam burst.",
]
BROKEN_OVER_LINES = [
    "It is false that\nthe dam burst.",
    "It is false that\r\nMaria Lind resigned.",
    "There is no truth in the report that Governor\nMaria Lind sent soldiers to the docks.",
    "Es stimmt nicht, dass die Stadt seit dem 3.\nOktober alle Brücken gesperrt hat.",
    "The following is false:\nThe dam burst.",
    "These claims are false:\n- The dam burst.\n- Ten people died.",
    "经有关部门核实，没有任何证据可以表明昨天夜里\n大坝已经决堤。",
]
ORDINARY = [
    ["😀 Dr. Orla paid 3.5 crowns.", "She left."],
    ["The dam is shut.", "Police said so in 2019.", "Engineers agree.[2]", "Is it safe?", "Yes!", "It is."],
    ["She flew to the U.S.", "The ferry stayed in Tarn.", "It has room for 40.", "Nobody came."],
    ['He said, "It holds."', "The crowd went home."],
    ["La presa sigue entera.", "Vecinos y técnicos la visitaron ayer.", "¿Quién lo negó?", "Nadie lo sabe."],
    ["Der Damm wurde gestern geprüft.", "Fachleute fanden keinen Riss.", "Die Stadt ist erleichtert."],
    ["Le barrage a tenu.", "Marie Roux l'a visité hier soir.", "Il reste ouvert."],
    ["Плотина цела.", "Жители вернулись домой.", "Никто не пострадал."],
    ["Το φράγμα άντεξε.", "Κάτοικοι γύρισαν στα σπίτια τους.", "Κανείς δεν χτύπησε."],
    ["Baraj yıkılmadı.", "Vali bölgeyi gezdi."],
    ["Con đập vẫn an toàn.", "Người dân đã trở về nhà."],
    ["السد سليم.", "هل عاد السكان؟", "نعم عادوا."],
    ["बांध सुरक्षित है।", "लोग घर लौट आए।"],
    ["बांध सुरक्षित है.", "लोग घर लौट आए."],
    ["댐은 안전하다.", "주민들이 돌아왔다."],
    ["the dam is still standing.", "people have gone home."],
]
PIECES = ["Dr. ", "It sank. ", "停航。", "“", "”", '"', "(", "\n", "\r\n", "\u2028", " ", "😀", "\ud800", ":\n- ", "1."]


def sentences(text):
    return [text[start:end] for start, end in sentence_spans(text)]


@pytest.mark.parametrize("sentence", ABBREVIATED + INTERRUPTED + BROKEN_OVER_LINES, ids=lambda text: text[:40])
def test_a_sentence_stays_whole(sentence):
    assert sentences(sentence) == [sentence]


def test_sentences_stay_whole_on_a_page_of_many_languages():
    page = [line for sentence in ABBREVIATED for line in (sentence, "The harbour is open again.")]
    assert sentences("\n\n".join(page)) == page


@pytest.mark.parametrize("expected", ORDINARY, ids=lambda expected: expected[0])
def test_ordinary_sentences_are_parted(expected):
    assert sentences(" ".join(expected)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" \n\t", []),
        ("A heading\r\n  The body", ["A heading", "The body"]),
        ("渡轮停航了。The port is shut. 明天呢？", ["渡轮停航了。", "The port is shut.", "明天呢？"]),
        ("他说：“风很大。船停了。”大家回家。", ["他说：“风很大。船停了。”", "大家回家。"]),
        ('A lone " mark stands here. It hides nothing.', ['A lone " mark stands here.', "It hides nothing."]),
    ],
)
def test_sentences(text, expected):
    assert sentences(text) == expected


@pytest.mark.parametrize(
    "lines",
    [
        ["Police deny that the harbour dam has burst", "The water stands at its usual height."],
        ["Ferry fares rise again this winter", "Harbour board elects a new chair", "Storm closes two island schools"],
        ["Die Fähre fährt seit gestern wieder nach Tarn.", "Händler hoffen nun auf mehr Kundschaft."],
        ["| Port | State |", "| tarn | open |", "- one ferry", "- two tugs."],
    ],
)
def test_headings_paragraphs_and_rows_are_parted(lines):
    assert sentences("\n".join(lines)) == lines


@pytest.mark.parametrize("width", range(36, 100, 7))
def test_wrapping_moves_no_cut(width):
    expected = [ABBREVIATED[0], "The harbour is open.", ABBREVIATED[9], "Die Stadt schweigt.", ABBREVIATED[17]]
    wrapped = textwrap.fill(" ".join(expected), width, break_on_hyphens=False)
    assert [sentence.replace("\n", " ") for sentence in sentences(wrapped)] == expected


@pytest.mark.timeout(20)
@pytest.mark.parametrize("piece", [".", "a.", "1. ", "(", "“a ", " 'a", "a\n", " ", "。", ":\n- a", "a"])
def test_a_long_repetition_takes_no_quadratic_time(piece):
    text = piece * (50_000 // len(piece)) + "x"
    assert sentence_spans(text)[-1][1] == len(text)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(), max_size=20).map("".join))
def test_spans_are_ordered_tidy_and_lose_nothing(text):
    previous = 0
    for start, end in sentence_spans(text):
        assert previous <= start < end <= len(text)
        assert not text[previous:start].strip()
        assert text[start:end].strip() == text[start:end]
        previous = end
    assert not text[previous:].strip()


def test_a_run_on_query_is_still_read_in_passages():
    query = "and the tide came in again, " * 60
    assert [len(passage) for passage in passages(query)] == [588, 588, 504]


@pytest.mark.parametrize(("clauses", "is_quoted"), [(50, True), (200, False)])
def test_a_long_sentence_is_quoted_whole_or_not_at_all(tmp_path, workspace, clauses, is_quoted):
    sentence = (
        f"It is false that {''.join(f'boat {number} left the quay, ' for number in range(clauses))}or that it sank."
    )
    (tmp_path / "pages").mkdir()
    (tmp_path / "pages/boats.html").write_bytes(article("News", sentence))
    import_data("pages", tmp_path / "pages", workspace)
    import_data("posts", write_csv(tmp_path / "posts.csv", ["text"], ["The boat left the quay"]), workspace)
    build_inline(workspace, NO_MODELS | {"excerpts.enabled": True, "excerpts.selector": "lead"})
    stored = open_workspace(workspace)
    quotes = [row["text"] for row in stored.query("SELECT text FROM excerpts WHERE kind = 'quote'").to_pylist()]
    reasons = stored.query("SELECT reason FROM outcomes WHERE stage = 'excerpts'")["reason"].to_pylist()
    assert (quotes, reasons) == (([sentence], [None]) if is_quoted else ([], ["sentence_too_long"]))
