import pytest

from xpose_ray.evidence.excerpts.rebuttals import with_rebuttals

POST = "The Orla bridge has collapsed."
RUMOUR = "Viral posts claim that the Orla bridge has collapsed."
FILLER = "The river is forty metres wide."


@pytest.mark.parametrize(
    ("page", "chosen", "quoted"),
    [
        ([RUMOUR, "That is false."], [0], [0, 1]),
        ([RUMOUR, *[FILLER] * 6, "There is no truth in it."], [0], [0, 7]),
        (["This is a hoax.", *[FILLER] * 6, RUMOUR], [7], [0, 7]),
        (["Has the Orla bridge collapsed?", "No.", "Engineers found it sound.", FILLER], [0], [0, 1, 2]),
        (["It is false that the Orla bridge has collapsed.", "That is a hoax."], [0], [0]),
        (["The Orla bridge collapsed at noon.", *[FILLER] * 6, "A fake charity appealed for money."], [0], [0]),
    ],
)
def test_a_rumour_is_quoted_with_its_rejection(page, chosen, quoted):
    assert with_rebuttals(POST, page, chosen, 4) == quoted


def test_where_only_one_sentence_fits_it_is_not_the_rumour():
    assert with_rebuttals(POST, [RUMOUR, "That is false."], [0], 1) == [1]
