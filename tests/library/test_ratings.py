import pytest

from xpose_ray.library.ratings import is_rated_true


@pytest.mark.parametrize(
    ("side", "ratings"),
    [
        (
            False,
            ["FALSE", "Pants on Fire!", "Falso", "2 [false context]", "False. The photo is from 2019.", "Not true"],
        ),
        (True, ["True", "Mostly True.", "Verdadero", "属实"]),
        (None, ["Half true", "Misleading", "True?", "True. But not for long.", "Satire", "Needs salt", "1", "", None]),
    ],
)
def test_only_a_clear_rating_takes_a_side(side, ratings):
    assert [is_rated_true(rating) for rating in ratings] == [side] * len(ratings)
