"""The rules around the inference model, given its scores."""

import pytest

from xpose_ray.evidence.stances.disagreement import disagreement, is_variant
from xpose_ray.evidence.stances.quotes import Quote, only_repeats
from xpose_ray.evidence.stances.weighing import claims_to_ask, hypothesis, stance_from_scores

ENTAILED, CONTRADICTED = (0.9, 0.0), (0.0, 0.9)


def quote(text, tie="words", may_support=True, age=None):
    return Quote("page", text, text, None, tie, None, may_support, age)


@pytest.mark.parametrize(
    ("claim", "text", "differs"),
    [
        ("A ticket will cost 40 crowns.", "From May 3 a ticket will cost 4.5 crowns.", ("40", "4.5")),
        ("The tower opened in 1998.", "The tower opened in 2004, with 12 floors.", ("1998", "2004")),
        ("The fair begins on Friday.", "The fair begins on Monday.", ("Friday", "Monday")),
        ("The prize went to Ana Ruiz for it.", "The prize went to Ida Berg for it.", ("Ana Ruiz", "Ida Berg")),
        ("It is 1,200 metres long.", "It is 1200 metres long.", None),
        ("It cost 40 crowns.", "Trams run every 5 minutes.", None),
    ],
)
def test_what_disagrees_is_marked_only_where_it_is_plain(claim, text, differs):
    assert disagreement(claim, text) == differs


@pytest.mark.parametrize(
    ("claim", "text", "scores", "stance"),
    [
        ("The Orla bridge is closed.", "The Orla bridge is open.", CONTRADICTED, "refutes"),
        ("The Orla bridge is closed.", "The Tarn bridge is open.", CONTRADICTED, "neutral"),
        ("The Orla bridge is open.", "Viral posts claim that the Orla bridge is closed.", CONTRADICTED, "neutral"),
        ("A fire killed 12 people.", "A fire in Lisbon killed 3 people.", CONTRADICTED, "neutral"),
        ("The pumpkin weighs 912 kilos.", "The pumpkin weighs 912 kilos.", ENTAILED, "supports"),
        ("The pumpkin weighs 912 kilos.", "The pumpkin weighs 612 kilos.", ENTAILED, "neutral"),
        ("The pumpkin weighs over 900 kilos.", "The pumpkin weighs 912 kilos.", ENTAILED, "supports"),
        ("The Orla bridge is closed.", "The Orla bridge is old.", (0.4, 0.4), "neutral"),
    ],
)
def test_the_model_is_not_believed_about_another_place_or_figure(claim, text, scores, stance):
    assert stance_from_scores(quote(text), {claim: scores}).stance == stance


@pytest.mark.parametrize(
    ("text", "title", "repeats"),
    [
        ("Posts claim that the Orla bridge collapsed.", "", True),
        ("The Orla bridge collapsed?", "", True),
        ("The Orla bridge collapsed.", "Fake photo of the Orla bridge", True),
        ("The Orla bridge collapsed at noon, police said.", "Bridge falls", False),
    ],
)
def test_a_page_that_only_repeats_a_post_does_not_support_it(text, title, repeats):
    post = "The Orla bridge collapsed."
    assert only_repeats(post, text, title, is_fact_check=False) == repeats
    stance = stance_from_scores(quote(text, may_support=not repeats), {post: ENTAILED}).stance
    assert stance == ("neutral" if repeats else "supports")


def test_a_quote_is_weighed_only_against_the_sentences_that_it_is_about():
    claims = ["The Orla bridge collapsed.", "Fares rise in May."]
    assert claims_to_ask(claims, quote("The Orla bridge is open.")) == claims[:1]
    assert claims_to_ask(claims, quote("Pumpkins are large.")) == []


def test_todays_news_is_judged_by_todays_pages():
    claim = "The Orla bridge closed today."
    assert claims_to_ask([claim], quote("The Orla bridge closed today.", age="old")) == []
    assert hypothesis(claim, quote("The Orla bridge closed on Monday.", age="fresh")) == "The Orla bridge closed."


@pytest.mark.parametrize(
    ("change", "differs"),
    [
        (("Tarn", "Orla"), True),
        (("2019", "2025"), True),
        (("March", "June"), True),
        (("million", "billion"), True),
        (("cost", "took"), False),
    ],
)
def test_a_hoax_told_of_another_place_time_or_sum_is_another_claim(change, differs):
    claim = "The Tarn dam cost 4 million euros in March of 2019."
    assert is_variant(claim, claim.replace(*change)) == differs
