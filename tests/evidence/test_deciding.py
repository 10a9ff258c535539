import pytest

from xpose_ray.evidence.findings.deciding import decide

BRIDGE, FARES = CLAIMS = ("The bridge opened.", "Fares are 40 crowns.")


def quote(stance, *claims, site="a.example", text="The bridge opened at noon, to cheers from a large crowd.", **more):
    row = {"page_id": site, "source": f"https://{site}/story", "text": text, "cited": text, "confidence": 0.9}
    return row | {"stance": stance, "claims": claims, "post_says": None, "quote_says": None} | more


@pytest.mark.parametrize(
    ("quotes", "finding"),
    [
        ([], "not_enough"),
        ([quote("neutral")], "not_enough"),
        ([quote("supports", BRIDGE)], "not_enough"),
        ([quote("supports", BRIDGE), quote("supports", FARES, site="b.example")], "supported"),
        ([quote("supports", BRIDGE), quote("refutes", FARES, site="b.example")], "refuted"),
        ([quote("supports", *CLAIMS), quote("refutes", FARES, site="b.example")], "conflicting"),
    ],
)
def test_every_sentence_must_be_supported_and_one_refuted_is_enough(quotes, finding):
    assert decide(CLAIMS, quotes).finding == finding


def test_the_reason_cites_the_surest_quote_and_what_differs():
    doubtful = quote("refutes", FARES, text="Fares are low.", confidence=0.6)
    sure = quote("refutes", FARES, site="b.example", text="Fares are 4 crowns.", post_says="40", quote_says="4")
    found = decide(CLAIMS, [doubtful, sure])
    assert found.page_id == "b.example"
    assert found.reason == (
        "Refuted by b.example, which has 4 where the post has 40, and by 1 other source: “Fares are 4 crowns.”"
    )


def test_ten_copies_of_one_story_are_one_source():
    copies = [quote("supports", BRIDGE, site=f"{number}.example") for number in range(10)]
    own_words = quote("supports", BRIDGE, site="own.example", text="Cars have begun to cross the new bridge.")
    assert decide([BRIDGE], copies).supporting == 1
    assert decide([BRIDGE], [*copies, own_words]).supporting == 2
