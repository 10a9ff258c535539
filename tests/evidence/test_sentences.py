import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xpose_ray.evidence.sentences import MAX_SENTENCE_CHARS, sentence_spans

PIECES = ["Dr. ", "It sank. ", "停航。", "“", "”", '"', "(", "\n", "\r\n", "\u2028", " ", "😀", "\ud800", "word " * 450]


def sentences(text):
    return [text[start:end] for start, end in sentence_spans(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" \n\t", []),
        ("😀 Dr. Orla paid 3.5 crowns.  She left.", ["😀 Dr. Orla paid 3.5 crowns.", "She left."]),
        ("A heading\r\n  The body", ["A heading", "The body"]),
        ("渡轮停航了。The port is shut. 明天呢？", ["渡轮停航了。", "The port is shut.", "明天呢？"]),
        ("他说：“风很大。船停了。”大家回家。", ["他说：“风很大。", "船停了。”", "大家回家。"]),
    ],
)
def test_sentences(text, expected):
    assert sentences(text) == expected


def test_run_on_sentence_is_cut_at_commas():
    pieces = sentences("and the tide came in again, " * 60)
    assert len(pieces) == 3
    assert all(piece.endswith(",") for piece in pieces)


def test_long_line_keeps_its_sentences_whole():
    assert sentences("Dr. Orla saw the ferry. " * 40_000) == ["Dr. Orla saw the ferry."] * 40_000


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(), max_size=20).map("".join))
def test_spans_are_ordered_tidy_and_lose_nothing(text):
    previous = 0
    for start, end in sentence_spans(text):
        assert previous <= start < end <= min(start + MAX_SENTENCE_CHARS, len(text))
        assert not text[previous:start].strip()
        assert text[start:end].strip().splitlines() == [text[start:end]]
        previous = end
    assert not text[previous:].strip()
