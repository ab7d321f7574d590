"""Qualification, against flaws that are drawn before the blur and the noise, and against tables."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from documents import pages_of
from phantoms import centres, filled, scanned, sized

from flawlight import InputError
from flawlight.volumes.validation.campaign import Series
from flawlight.volumes.validation.implanting import Implant, with_implants
from flawlight.volumes.validation.needs import Need, demands_of, remedy
from flawlight.volumes.validation.qualify import figures_of

Z, Y, X = np.indices((32, 96, 96), np.float32)
PLATE = filled(np.max([abs(Z - 15.5) - 9, abs(Y - 47.5) - 42, abs(X - 47.5) - 42], axis=0))
"""It is too thin for a cloud, which spares the many rounds that clouds take."""
RULES = {
    "max_diameter": "0.1 mm",
    "forbidden": ["crack", "lack of fusion", "inclusion"],
    "ignore_below": "70 um",
}
CLOUDS = {"max_local_porosity": "10 %", "window": "0.4 mm"}


def plate(noise=0.05, seed=0, voids=0):
    return sized(scanned(PLATE * (1 - voids), noise, 0.8, seed))


def pore(z, y, x, diameter):
    """The share of each voxel in a ball, counted on a finer grid."""
    shares, fine = np.zeros(PLATE.shape), (np.indices((65,) * 3) - 32) / 5
    inside = diameter**2 / 4 > ((fine.T - np.array([z, y, x]) % 1) ** 2).sum(axis=3).T
    box = tuple(slice(int(at) - 6, int(at) + 7) for at in (z, y, x))
    shares[box] = inside.reshape((13, 5) * 3).mean(axis=(1, 3, 5))
    return shares


@pytest.fixture(scope="module")
def good(lenient):
    repeats = [plate(seed=seed, voids=pore(16, 40, 40, 8)) for seed in (2, 3)]
    return lenient.qualify(
        [plate(), plate(seed=1)], RULES | CLOUDS, repeats=repeats, scanner="CT #2 *90 kV*", trials=30
    )


@pytest.fixture(scope="module")
def sound(lenient):
    return lenient.inspect(plate(), rules=RULES)


def test_a_good_job_is_supported_and_says_what_was_not_tried(good, tmp_path):
    assert good.supported and good.summary["would_support"] is None
    assert [one["is_met"] for one in good.summary["detection"]] == [True, True, None]
    text = " ".join(pages_of(good.save(tmp_path / "out").read_bytes()))
    assert "These scans can support these rules. Not tested, and so not covered: lack of fusion; incl" in text
    assert "CT #2 *90 kV*" in text and "no room for a cloud" in text and "No verdict" not in text
    assert hashlib.sha256(plate().data.astype("<u2").tobytes()).hexdigest() in text


def test_pores_that_were_there_before_the_scan_are_found_from_the_size_that_implants_give(good, lenient):
    """Few are in each scan, since an inspection that finds many believes the faint ones more readily."""
    entry, rng, found = good.summary["detection"][0], np.random.default_rng(0), []
    sizes = np.array([0.7 * entry["a50"], 1.2 * entry["a90"]]) / 0.02
    for seed in range(4, 14):
        places = rng.uniform([(10, 12, 12), (10, 52, 12)], [(21, 42, 82), (21, 82, 82)])
        voids = sum(pore(*place, size) for place, size in zip(places, sizes, strict=True))
        calls = centres(lenient.inspect(plate(seed=seed, voids=voids))) / 0.02
        found.append(np.linalg.norm(places[:, None] - calls, axis=2).min(axis=1, initial=99) < 3)
    small, large = np.sum(found, axis=0)
    assert small <= 3 and large >= 9


def test_the_bounds_on_false_calls_are_those_of_the_tables(good):
    """No event gives a Poisson mean of at most 2.996, and 0 of 2 a share of at most 0.776."""
    found = good.summary["false_calls"]
    assert (found["calls"], found["verdicts"]["accept"]) == (0, 2)
    assert found["calls_per_part_95"] == pytest.approx(2.996 / 2, abs=1e-3)
    assert found["not_accepted_share_95"] == pytest.approx(0.776, abs=1e-3)


def test_repeats_measure_the_same_pore(good):
    rule = good.summary["repeatability"]["rules"][0]
    assert rule["outcomes"] == ["reject"] * 2 and rule["mean"] == pytest.approx(0.16, rel=0.1)
    assert rule["standard_deviation"] == pytest.approx(np.ptp(rule["values"]) / 2**0.5)


def test_the_command_fails_a_noisy_job_and_asks_for_less_noise(run, lenient):
    lenient.save("model.safetensors")
    np.save("scan.npy", plate(noise=0.3).data)
    Path("rules.toml").write_text("".join(f"{key} = {json.dumps(one)}\n" for key, one in RULES.items()))
    options = "--model model.safetensors --rules rules.toml --out out --voxel-size 20um --trials 30"
    code, printed, _ = run("qualify", "scan.npy", *options.split())
    summary = json.loads(Path("out/qualification.json").read_text())
    assert code == 3 and "cannot support" in printed and "needs cracks that are open by 0.010 mm" in printed
    assert 5 < summary["would_support"]["noise_percent"] < 30  # the noise of the good job, and of this one
    assert summary["would_support"]["voxel_size"] is None  # the crack's opening is half of any voxel
    assert (
        summary["files_sha256"]["model"] == hashlib.sha256(Path("model.safetensors").read_bytes()).hexdigest()
    )


def test_less_noise_is_proposed_only_while_noise_is_what_hides_a_pore(sound):
    def proposed(spreads):
        seen = replace(sound.coverage.sensitivity, spreads=spreads)
        return remedy("pore", Need(0.04, "max_diameter"), 0.05, seen)

    assert proposed((0.06, 0.02))[0] < 0.85 * 0.8**2  # a pore's signal falls faster than its area
    assert proposed((0.004, 0.001)) == (None, pytest.approx(0.85 * 0.8))


@pytest.mark.parametrize("flaw, size, width", [("pore", 4, 4), ("crack", 0.4, 8), ("cloud", 5, 10)])
def test_an_implant_takes_away_its_own_volume(sound, flaw, size, width):
    void = {"pore": np.pi / 6 * 4**3, "crack": np.pi * 4**2 * 0.4, "cloud": 0.05 * np.pi / 6 * 10**3}[flaw]
    size, site = size if flaw == "cloud" else 0.02 * size, np.array([16, 40, 50])
    implant = Implant.drawn(sound.scan, flaw, size, 0.02 * width, site, np.random.default_rng(0))
    taken = plate().data.astype(int) - with_implants(sound.scan, [implant]).data[:, :, :]
    assert taken.sum() / 25_000 == pytest.approx(void, rel=0.06)


def test_a_forbidden_crack_that_is_called_a_cloud_is_not_found(sound):
    need = demands_of(sound)[0].needs["crack"]
    assert need.size == 0.01 and need.is_met_by(["pore", "crack"]) and not need.is_met_by(["cloud"])


@pytest.mark.parametrize(
    "hits, limit, is_supported",
    [
        ([0, 1, 2, 5, 8, 9, 10, 10], 140, True),  # a90 is 114.25, and a90/95 is 138.62
        ([0, 1, 2, 5, 8, 9, 10, 10], 137, False),
        ([0, 0, 1, 1, 2, 3, 5, 6], 10_000, False),  # 9 in 10 were never seen to be found
        ([0] * 8, 10_000, False),
    ],
)
def test_the_upper_bound_is_held_against_the_limit(sound, hits, limit, is_supported):
    sizes = zip([40, 50, 60, 80, 100, 120, 150, 200], hits, strict=True)
    trials = [
        {"size": size / 1000, "found": at < found, "kind": "pore", "error": 0}
        for size, found in sizes
        for at in range(10)
    ]
    series = Series("whole part", "pore", Need(limit / 1000, "max_diameter"), 0.1, 0.24, None, trials)
    assert figures_of([sound], [series], [])["supported"] is is_supported


def test_one_bad_scan_or_one_flawed_part_among_good_ones_fails_the_job(lenient, sound):
    for odd, words in (
        (plate(noise=0.3), "cannot be settled"),
        (plate(voids=pore(16, 40, 40, 8)), "rejected"),
    ):
        figures = figures_of([sound, sound, lenient.inspect(odd, rules=RULES)], [], [])
        assert not figures["supported"] and words in " ".join(figures["reasons"])


@pytest.mark.parametrize(
    "scans, options, words",
    [
        (2, {}, "same voxels"),
        (0, {}, "at least one sound part"),
        (1, {"trials": 5}, "from 30"),
        (1, {"repeats": [plate()]}, "two or more"),
        (1, {"rules": {"min_wall": "1 mm"}}, "these rules have none"),
    ],
)
def test_what_cannot_be_qualified_is_refused(lenient, scans, options, words):
    with pytest.raises(InputError, match=words):
        lenient.qualify([plate()] * scans, **{"rules": RULES} | options)
