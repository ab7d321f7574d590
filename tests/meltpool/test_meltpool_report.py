"""What a build's report says of lost layers, and of many indications."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from lxml import html

from flawlight import VolumeDetector, grid_meltpool
from flawlight.meltpool.losses import Bridged
from flawlight.simulate.build import THICKNESS, simulate_build

SPOTS = [(16, 16), (11, 11), (13, 13), (10, 11), (13, 14), (9, 9), (15, 15), (14, 14)]
"""The first and the last layer of each. They lie around layer 12."""


def ring_of(spots, layers):
    """A build whose spots are cold and hot in turn, and lie around the ring that the first laser melts."""
    build, rows = simulate_build(layers=layers, faults=0), []
    for index, (first, last) in enumerate(spots):
        place, sign = -4.5 + 2j + 2.7 * np.exp(2j * np.pi * (index % 10) / 10), index % 2 * 2 - 1
        kind, height = "hot" if sign > 0 else "cold", (first + last) / 2 * THICKNESS
        rows.append((index + 1, kind, place.real, place.imag, height, 0.35, first, last, 0.35 * sign))
    return replace(build, faults=pl.DataFrame(rows, build.faults.schema, orient="row"))


def samples_of(build):
    return pl.concat(build.layer(number).with_columns(n=number) for number in range(1, build.layers + 1))


def gridded(samples, folder):
    samples.drop("n").write_parquet(folder / "samples.parquet")
    return grid_meltpool(folder / "samples.parquet", folder / "build", warn=lambda _: None)[0]


def page_of(result):
    return html.fromstring(result.page(result.summary))


@pytest.fixture(scope="module")
def sound():
    return samples_of(simulate_build(layers=24, faults=0, seed=4))


@pytest.fixture(scope="module")
def contrast(sound, tmp_path_factory):
    return VolumeDetector(detector="contrast").fit(gridded(sound, tmp_path_factory.mktemp("sound")))


@pytest.fixture(scope="module")
def spotted():
    return (build := ring_of(SPOTS, 24)), samples_of(build)


@pytest.mark.parametrize(
    ("lost", "warning"),
    [
        (pl.col("n") == 12, "Not judged: layer 12,"),
        (pl.col("n").is_in([3, 4, 5, 6, 12, 17]), "Not judged: layers 3 to 6, 12, 17,"),
        ((pl.col("n") == 12) & (pl.col("laser") == 1), "Judged only in part: layer 12,"),
    ],
    ids=["a layer", "several", "a laser"],
)
def test_a_lost_layer_neither_moves_nor_hides_an_indication(contrast, spotted, tmp_path, lost, warning):
    build, samples = spotted
    result = contrast.inspect(gridded(samples.filter(~lost), tmp_path))
    page = page_of(result)
    assert len(result.defects) == len(SPOTS)
    for fault in build.faults.to_dicts():
        distance = (pl.col("x") - fault["x"]) ** 2 + (pl.col("y") - fault["y"]) ** 2
        (row,) = result.defects.filter(distance < 0.1**2).to_dicts()
        card = page.get_element_by_id(f"indication-{row['id']}")
        layers = [int(number) for number in re.findall(r"\d+", card.findtext("h3"))[1:]]
        assert (row["kind"], layers[0], layers[-1]) == (fault["kind"], fault["first"], fault["last"])
        assert row["z"] == pytest.approx(fault["z"], abs=THICKNESS / 2)
        assert ("reach into layer 12" in card.text_content()) == (11 in layers or 13 in layers)
    assert warning in page.text_content()
    assert warning in result.summary["warnings"][0]


def test_lost_layers_give_no_indication_and_are_named_within_a_box(contrast, sound, tmp_path):
    volume = gridded(sound.filter(~pl.col("n").is_in([4, 11, 12, 13, 20])), tmp_path)
    result = contrast.inspect(volume)
    shown = [int(caption.text.split()[1]) for caption in page_of(result).iter("figcaption")]
    assert (len(result.defects), result.losses.entire, result.losses.partial) == (0, [4, 11, 12, 13, 20], [])
    assert len(set(shown) - set(result.losses.entire)) == 3
    assert contrast.inspect(volume, roi="8:16,:,:").losses.entire == [11, 12, 13]


def test_only_empty_layers_and_thin_gaps_are_bridged():
    melted = np.ones((40, 1, 4), bool)
    melted[2:10, 0, 0] = melted[2:11, 0, 1] = melted[15:, 0, 2] = False
    expected = melted.copy()
    expected[2:10, 0, 0] = True
    melted[:1] = melted[20:35] = melted[38:] = False
    bridged = Bridged.of(melted, "build")
    np.testing.assert_array_equal(bridged.planes(0, 40), expected)
    np.testing.assert_array_equal([bridged.planes(at, at + 1)[0] for at in range(40)], expected)


@pytest.mark.parametrize("count", [4, 60])
def test_every_indication_has_its_number_on_a_map(contrast, tmp_path, count):
    """They are stacked in ten columns, so that six of the 60 share each place on a map from above."""
    spots = [(5 + 6 * (index // 10),) * 2 for index in range(count)]
    result = contrast.inspect(gridded(samples_of(ring_of(spots, spots[-1][0] + 5)), tmp_path))
    figures, numbered = page_of(result).get_element_by_id("maps"), set()
    for figure in figures:
        numbers = sorted(int(label.text) for label in figure.xpath(".//text[@font-weight='bold']"))
        if named := re.findall(r"\d+", figure.findtext("figcaption")):
            assert numbers == list(range(int(named[0]), int(named[-1]) + 1))
        numbered.update(numbers)
    assert numbered == set(range(1, count + 1))
    assert (len(figures) > 2) == (count == 60)
