import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xpose_ray.evidence.excerpts.ranker.overlap import narrow

FILLER = ["Rain fell all week."] * 100


@pytest.mark.parametrize(
    ("query", "sentence"),
    [("#LighthouseKeeper https://example.org/rain", "The lighthouse keeper left."), ("灯塔倒了", "青石港的灯塔完好。")],
)
def test_keeps_a_deep_match_with_its_neighbours(query, sentence):
    assert narrow(query, [*FILLER, sentence, *FILLER], [10] * 201, 30) == [99, 100, 101]


@pytest.mark.parametrize("query", ["lighthouse", ""])
def test_keeps_the_lead_when_nothing_matches(query):
    assert narrow(query, FILLER, [1] * 100, 40) == list(range(40))


def test_one_much_repeated_part_of_the_query_does_not_crowd_out_another():
    page = [*["The ferry sank."] * 10, *FILLER, "The mayor was told about it."]
    assert 110 in narrow("ferry sank, mayor", page, [1] * 111, 6)


def test_skips_a_match_that_cannot_fit():
    assert narrow("ferry", ["The ferry.", "Rain.", "A ferry came."], [50, 5, 5], 5) == [2]


def test_refuses_costs_of_another_length():
    with pytest.raises(ValueError, match="as many costs"):
        narrow("ferry", ["The ferry."], [], 5)


@settings(derandomize=True, deadline=None)
@given(st.text("ab 1港"), st.lists(st.tuples(st.text("ab 1港"), st.integers(0, 20)), max_size=50), st.integers(0, 200))
def test_fills_the_budget_and_never_exceeds_it(query, page, budget):
    costs = [cost for _, cost in page]
    kept = narrow(query, [sentence for sentence, _ in page], costs, budget)
    left = budget - sum(costs[i] for i in kept)
    assert kept == sorted(set(kept) & set(range(len(page))))
    assert left >= 0
    assert all(cost > left for i, cost in enumerate(costs) if i not in kept)
