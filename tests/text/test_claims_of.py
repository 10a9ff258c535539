import pytest

from xpose_ray.text.posts import claims_of, disowns_itself


@pytest.mark.parametrize(
    ("post", "claims"),
    [
        ("BREAKING: The Orla bridge has collapsed. https://t.co/x1 #news #viral", ["The Orla bridge has collapsed."]),
        ("Dunmere is under water RIGHT NOW. Nobody is reporting this!", ["Dunmere is under water."]),
        (
            "RT @ana: The mayor of Vellmark has resigned 😱 Share before they delete it",
            ["The mayor of Vellmark has resigned"],
        ),
        (
            "Fares rise by 12% next spring. Schools close on Friday.",
            ["Fares rise by 12% next spring.", "Schools close on Friday."],
        ),
        ("THE HARBOUR TUNNEL IS CLOSED", ["The harbour tunnel is closed"]),
        ("The #HarbourTunnel is closed until June.", ["The Harbour Tunnel is closed until June."]),
        ("Did the Orla bridge collapse?", ["Did the Orla bridge collapse?"]),
        ("【突发】雾岚市地铁停运。", ["雾岚市地铁停运。"]),
        ("The bridge opened in 1932. Vaccines cause autism!", ["The bridge opened in 1932.", "Vaccines cause autism!"]),
        ("A comet is coming. Look north after sunset!", ["A comet is coming."]),
        ("OMG!!! https://t.co/x1", []),
    ],
)
def test_only_what_a_post_asserts_is_judged(post, claims):
    assert list(claims_of(post)) == claims


def test_a_denial_stays_with_its_claim():
    assert claims_of("FALSE: the Orla bridge has collapsed.") == ("FALSE: the Orla bridge has collapsed.",)


@pytest.mark.parametrize(
    ("post", "disowns"),
    [
        ("The Tarn dam has burst. This is fake news.", True),
        ("The Tarn dam has burst! That is a lie!", True),
        ("Did the Tarn dam burst? No, it did not.", True),
        ("The Tarn dam has burst. The mayor denied sending the engineers home early.", False),
        ("The Tarn dam photo is fake.", False),
    ],
)
def test_a_debunking_is_not_taken_for_its_rumour(post, disowns):
    assert disowns_itself(post) == disowns
