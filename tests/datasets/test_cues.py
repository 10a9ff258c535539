import pytest

from xpose_ray.datasets.cues import cues
from xpose_ray.detectors.inputs import CUES

POST = "Floods in Port Quillon killed 1,200 people in 2024 https://t.co/2019"


def noted(text, post=POST, url=None, days_earlier=None, stance=None, finding=None, image_text=""):
    item = {"text": text, "url": url, "days_earlier": days_earlier, "stance": stance, "finding": finding}
    (values,) = cues(post, [item], image_text)
    return dict(zip(CUES, values, strict=True))


def raised(text, **item):
    return {name for name, value in noted(text, **item).items() if value}


def test_a_quote_that_repeats_the_post_agrees_in_everything():
    agreements = {"post_covered", "item_covered", "phrases_shared", "names_found", "year_agrees", "number_agrees"}
    assert noted("Floods in Port Quillon killed 1200 people in 2024.") == {name: name in agreements for name in CUES}


def test_another_place_year_and_toll_conflict():
    found = noted("Floods in Port Marrowby killed 12 people in 2019.")
    assert (found["names_found"], found["names_new"]) == (0.5, 0.5)
    assert (found["year_conflicts"], found["number_conflicts"]) == (1, 1)
    assert (found["year_agrees"], found["number_agrees"]) == (0, 0)


@pytest.mark.parametrize(
    ("text", "item", "expected"),
    [
        ("", {"post": ""}, set()),
        ("Hoax?", {}, {"doubt", "question"}),
        ("警方辟谣", {}, {"doubt"}),
        ("x", {"url": "https://www.water.gov.uk/a"}, {"institutional"}),
        ("x", {"url": "https://gov.example.com/a.gov"}, set()),
        ("x", {"days_earlier": -5}, set()),
        ("x", {"stance": "supports", "finding": "not_enough"}, {"supports"}),
        ("x", {"stance": "refutes", "finding": "supported"}, {"refutes"}),
        ("x", {"stance": "neutral", "finding": "supported"}, set()),
        ("x", {"stance": "supports", "finding": "supported"}, {"supports", "decides_supported"}),
        ("x", {"stance": "refutes", "finding": "conflicting"}, {"refutes", "decides_refuted"}),
        ("x", {"stance": "refutes"}, {"refutes", "decides_refuted"}),
        ("lighthouse", {"image_text": "LIGHTHOUSE"}, {"image_words_found"}),
    ],
)
def test_each_cue_is_raised_by_its_own_cause(text, item, expected):
    assert raised(text, **item) == expected


def test_age_grows_with_the_days_before_the_post_up_to_one():
    ages = [noted("x", days_earlier=days)["age"] for days in (0, 1, 400, 10**6)]
    assert 0 == ages[0] < ages[1] < ages[2] < ages[3] == 1
