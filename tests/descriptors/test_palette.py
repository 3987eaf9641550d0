import numpy as np
import pytest

from cbir_faiss.descriptors.kdeh import KdehHsv, KdehHue, KdehRg
from cbir_faiss.descriptors.palette import palette_features, palette_weights, parse_palette
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.descriptors.texture import FinePatterns
from cbir_faiss.errors import InputError

DESCRIPTORS = {"kdeh-rg": KdehRg(), "kdeh-hue": KdehHue(), "kdeh-hsv": KdehHsv()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#d22:3,navy:1", [((221, 34, 34), 0.75), ((0, 0, 128), 0.25)]),
        (" rgb(1, 2, 3) : 3 , White", [((1, 2, 3), 0.75), ((255, 255, 255), 0.25)]),
        ("#ff000080:1e308,blue:1e308", [((255, 0, 0), 0.5), ((0, 0, 255), 0.5)]),
    ],
)
def test_colors_and_shares_are_read(text, expected):
    assert parse_palette(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a color"),
        ("red,", "not a color"),
        ("reddish:2", '"reddish" is not a color'),
        ("rgb(300,0,0)", "not a color"),
        *((f"red:{share}", "share of red") for share in ("", "0", "-1", "nan", "inf", "much")),
        (",".join(["red"] * 33), "at most 32"),
    ],
)
def test_a_bad_palette_names_its_fault(text, message):
    with pytest.raises(InputError, match=message):
        parse_palette(text)


def test_variants_are_found_by_type_and_other_descriptors_left_out():
    assert set(palette_weights({"hue30": KdehHue(bins=30), "grain": FinePatterns()})) == {"hue30"}
    features = palette_features("teal", {"hue30": KdehHue(bins=30)})
    assert features["hue30"].shape == (30,)
    assert features["hue30"].sum() == pytest.approx(1)


def test_an_index_without_color_histograms_is_refused():
    with pytest.raises(InputError, match="has: grain"):
        palette_weights({"grain": FinePatterns()})


@pytest.mark.parametrize(
    ("red", "blue", "noise"), [((221, 34, 34), (0, 0, 128), 0), ((185, 55, 45), (25, 30, 110), 12)]
)
def test_the_picture_with_the_right_shares_is_nearest(red, blue, noise):
    rng = np.random.default_rng(0)

    def distance(text, red_rows):
        pixels = np.where(np.arange(40)[:, None, None] < red_rows, red, blue) + rng.normal(0, noise, (40, 40, 3))
        picture = Picture(pixels.clip(0, 255).astype(np.uint8))
        features, weights = palette_features(text, DESCRIPTORS), palette_weights(DESCRIPTORS)
        return sum(
            weight * np.abs(features[name] - DESCRIPTORS[name].describe(picture)).sum()
            for name, weight in weights.items()
        )

    for text, best in (("#d22:3,navy:1", 30), ("#d22,navy", 20), ("#d22:1,navy:3", 10), ("navy", 0)):
        assert min((0, 10, 20, 30, 40), key=lambda rows, text=text: distance(text, rows)) == best
