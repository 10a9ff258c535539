import calendar

import pytest

from xpose_ray.text.differences import difference
from xpose_ray.text.figures import respelt


@pytest.mark.parametrize(
    ("sentence", "ours", "theirs"),
    [
        ("The Orlen bridge cost ${} in all.", "890 million", "890,000,000"),
        ("The Tarn marathon drew {} runners this year.", "12k", "12,000"),
        ("In Orlen demonstrierten {} Menschen gegen die Reform.", "12.000", "12 000"),
        ("شارك {} شخص في سباق مدينة أورلن.", "٥٠٠", "500"),
        ("雾岚市有{}人参加了游行。", "3万", "30000"),
        ("Завод в Орлене стоит {} рублей.", "2,5 млрд", "2 500 000 000"),
        ("The state will spend Rs {} on it.", "5 crore", "5,00,00,000"),
    ],
)
def test_one_value_is_the_same_in_any_spelling(sentence, ours, theirs):
    statement = sentence.format(ours)
    assert respelt(sentence.format(theirs), statement) == statement


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("84m", "83.7 million"),
        ("100", "96"),
        ("6 miles", "10 km"),
        ("104°F", "40°C"),
        ("5 °F", "-15 °C"),
        ("-5", "−5.2"),
    ],
)
def test_a_rounded_or_converted_value_is_marked_as_near(ours, theirs):
    assert respelt(f"It was {theirs}.", f"It was {ours}.") == f"It was ~{ours}."


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        *[("20", "17"), ("83.7", "84"), ("2020", "2019"), ("2,000", "2019"), ("6 miles", "6 km")],
        *[("72°F", "40°C"), ("5", "-5.2"), ("50", "from 48 to 52"), ("10", "9.6, not 10.4")],
    ],
)
def test_another_value_is_left_as_it_is(ours, theirs):
    assert respelt(f"They said that it was {theirs}.", f"It was {ours}.") == f"They said that it was {theirs}."


@pytest.mark.parametrize(
    ("statement", "quote", "differs"),
    [
        ("A ticket will cost 40 crowns.", "From May 3 a ticket will cost 4.5 crowns.", ("40", "4.5")),
        ("The tower opened in 1998.", "The tower opened in 2004, with 12 floors.", ("1998", "2004")),
        ("The fair begins on Friday.", "The fair begins on Monday.", ("Friday", "Monday")),
        ("La feria empieza en marzo.", "La feria de este año empieza en junio.", ("marzo", "junio")),
        ("The prize went to Ana Ruiz for it.", "The prize went to Ida Berg for it.", ("Ana Ruiz", "Ida Berg")),
        ("The dam cost 4 million euros.", "The dam cost 4 billion euros.", ("4 million", "4 billion")),
        ("Seven men were charged.", "Three men were charged in 2 cities.", ("7", "3")),
        ("It fell to -5 degrees.", "It fell to 5 degrees.", ("-5", "5")),
        ("They won 3-1 at home.", "They won 3 - 1 at home.", None),
        ("It is 1,200 metres long.", "It is 1200 metres long.", None),
        ("It cost 40 crowns.", "Trams run every 5 minutes.", None),
        ("It has 40 rooms.", "One has 12 rooms and the other has 30 rooms.", None),
    ],
)
def test_a_difference_is_named_only_if_it_is_the_right_pair(statement, quote, differs):
    assert difference(statement, quote) == differs


def test_no_date_differs_from_itself():
    for name in (*calendar.month_name[1:], *calendar.day_name):
        assert difference(text := f"The fair at the harbour opens this {name} with a parade.", text) is None
