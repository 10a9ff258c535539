import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xpose_ray.text.terms import terms


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The ferry, the FERRY!", ["the", "ferry", "the", "ferry"]),
        ("Straße ＡＢＣ cafe\u0301", ["strasse", "abc", "café"]),
        ("1,200 people, 6.1 km, in 2031.", ["1200", "people", "6.1", "km", "in", "2031"]),
        ("3,14", ["3", "14"]),
        ("青石港12级风，ferry停航", ["青石", "石港", "12", "级风", "ferry", "停航"]),
        ("雨", ["雨"]),
        ("フェリー", ["フェ", "ェリ", "リー"]),
        ("ทะเล", ["ทะ", "ะเ", "เล"]),
        ("हिन्दी खबर", ["हिन्दी", "खबर"]),
        ("har\u00adbour", ["harbour"]),
        ("❤️ … \ud800 \n", []),
    ],
)
def test_terms(text, expected):
    assert terms(text) == expected


@settings(derandomize=True, deadline=None)
@given(st.text(), st.text())
def test_terms_hold_no_whitespace_and_never_span_it(first, second):
    found = terms(f"{first} {second}")
    assert found == terms(first) + terms(second)
    assert all(term.split() == [term] for term in found)
