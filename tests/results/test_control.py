"""What a batch gives to process control: its rows, its Q-DAS file and its charts."""

from datetime import datetime
from pathlib import PurePath

import numpy as np
import polars as pl
import pytest
from aqdefreader import read_dfq_file
from lxml import html
from phantoms import ball
from records import cube

from flawlight import InputError, Inspection
from flawlight.report.control import flag_sentences
from flawlight.results.batch import Batch
from flawlight.results.control import runs_of
from flawlight.results.naming import NamePattern

OPTIONS = "--detector", "contrast", "--voxel-size", "20um", "--rules", "rules.toml", "--out", "out"
RULES = """part = "Träger 7\\nK0001/1 99"
max_diameter = "100 um"
min_surface_distance = "1 voxel"
forbidden = ["crack"]
[zones."=top\\u0014\\u000f 张"]
box = { z = ["0 mm", "1 mm"] }
max_porosity = "0.5 %"
"""
NAMES = ["B7_0042_a", "B7_=1+1_a", "0008_Ø 3_b", "B8_5_a", "stray"]


@pytest.fixture
def batch(run, tmp_path):
    (tmp_path / "rules.toml").write_text(RULES, encoding="utf-8")
    for at, name in enumerate(NAMES):
        np.save(name, np.where(ball((32,) * 3, (16,) * 3, 6) & (at == 3), 0, cube("sound")) + np.float32(at))
    code, _, errors = run(
        "inspect", *(f"{name}.npy" for name in NAMES), *OPTIONS, "--pattern", "{build}_{serial}_*"
    )
    assert (code, "stray.npy: is not named like" in errors) == (3, True)
    return tmp_path / "out"


def test_an_outside_reader_gets_each_parts_figures_and_names_stay_text(batch):
    summaries = [Inspection.load(batch / name).summary for name in NAMES]
    assert [(one["build"], one["serial"]) for one in summaries[::2]] == [
        ("B7", "0042"),
        ("0008", "Ø 3"),
        (None, None),
    ]
    rows = pl.read_csv(batch / "index-rules.csv", infer_schema=False)
    assert rows["serial"].unique(maintain_order=True).to_list() == ["0042", "'=1+1", "Ø 3", "5", None]
    assert rows["outcome"].to_list() == [check["outcome"] for one in summaries for check in one["rules"]]

    (part,) = read_dfq_file(batch / "index.dfq").get_parts()
    assert part.get_data("K1002") == "Träger 7 K0001/1 99"
    diameter, depth, cracks, porosity = part.get_characteristics()
    assert (float(diameter.get_data("K2111")), diameter.get_data("K2142")) == (0.1, "mm")
    assert (float(depth.get_data("K2110")), depth.get_data("K2111"), cracks.get_data("K2111")) == (
        0.02,
        None,
        0,
    )
    assert porosity.get_data("K2002") == "porosity in zone “=top   张”"
    for at, one in ((0, diameter), (3, porosity)):
        values = one.get_measurements()
        assert [value.value for value in values] == pytest.approx(
            [each["rules"][at]["value"] or 0 for each in summaries]
        )
        assert values[3].value > 0.1
        assert [value.batch_no for value in values] == ["#B7", "#B7", "#0008", "#B8", "#"]
        times = (datetime.fromisoformat(each["inspected_at"]) for each in summaries)
        assert [value.datetime for value in values] == [
            time.replace(microsecond=0, tzinfo=None) for time in times
        ]
    assert len(depth.get_measurements()) == 1  # a part with no defect has no depth
    assert "\r\nK0014/0 0042\r\n" in (batch / "index.dfq").read_bytes().decode()


def test_the_index_charts_the_parts_and_follows_a_decision(batch, run):
    def flags():
        return html.parse(batch / "index.html").xpath("//p[contains(@class, 'strong')]/text()")

    assert "Porosity is flagged for 1 part: 5." in flags()
    result = Inspection.load(batch / NAMES[3]).decide("dismiss", "A. Inspector", "A ring", defects=[1])
    assert not flags()
    assert pl.read_csv(batch / "index-rules.csv").filter(rule="max_diameter")["value"].max() == 0
    with pytest.raises(InputError, match="inspected as serial number 5, not 6"):
        result.decide("sign", "A. Inspector", serial="6")
    assert result.decide("sign", "A. Inspector").signatures[0].serial == "5"
    assert run("inspect", "stray.npy", "stray.npy", *OPTIONS, "--serial", "1")[0] == 2


def test_a_figure_that_leaves_out_small_pores_has_a_name_of_its_own(batch):
    Inspection.load(batch / NAMES[3]).revise({"max_porosity": "1 %", "ignore_below": "0.1 mm"})
    assert "porosity, ignoring under 0.1 mm" in pl.read_csv(batch / "index-rules.csv")["characteristic"]


def test_the_index_gives_the_largest_void_as_the_reports_do(batch):
    row = Batch.read(batch).rows()[3]
    row["summary"] = row["summary"] | {"largest_void_or_inclusion": 0.171}
    page = html.fromstring(Inspection.index_page([row]))
    assert page.xpath("//td[@data-name='Largest void or inclusion']/text()") == ["0.171\xa0mm"]


def steady_rows(seed, count, rise_from=None):
    """Parts with a few small pores each, a bore, and a scanner whose figures scatter by 2 %."""
    rng, rows = np.random.default_rng(seed), []
    usual = rng.choice([0.3, 2, 20])
    for at in range(count):
        pores, bore = 0.08 * (1 + rng.lognormal(-0.7, 0.5, rng.poisson(usual))), rng.normal(2, 0.004)
        noise = rng.normal(3, 0.06) * (4 / 3 if at >= (rise_from or count) else 1)
        feature = {"rule": "diameter", "limit": "", "outcome": "accept", "settings": {"feature": "bore"}}
        summary = {
            **{"data": "ct", "spacing": [0.05] * 3, "smallest_visible_diameter": 0.08, "part_volume": 60},
            "scan_quality": {"noise_percent": noise, "blur": rng.normal(0.045, 0.0009)},
            "porosity_percent": 100 * np.pi / 6 * (pores**3).sum() / 60,
            "largest_diameter": pores.max(initial=0),
            "rules": [feature | {"value": bore, "low": bore - 0.005, "high": bore + 0.005}],
        }
        rows.append({"summary": summary, "inspected_at": f"{at:04}", "serial": str(at)})
    return rows


@pytest.mark.parametrize("seed", range(20))
def test_a_rise_in_the_noise_is_flagged_soon_and_steady_parts_seldom_are(seed):
    runs = runs_of(steady_rows(seed, 50))
    assert (len(runs), sum(len(run.flagged) for run in runs) <= 2) == (5, True)
    noise = runs_of(steady_rows(seed, 50, rise := 3 + 2 * seed))[0]
    assert {str(at) for at in range(rise, rise + 5)} & set(noise.flagged)


def test_a_flag_is_news_only_among_the_latest_parts():
    rows = steady_rows(0, 40)
    rows[10]["summary"]["scan_quality"]["noise_percent"] = 9
    noise = runs_of(rows)[:1]
    assert [len(flag_sentences(noise, latest)) for latest in (0, 30, 29)] == [1, 1, 0]


@pytest.mark.parametrize("text", ["", "serial", "{Serial}", "{serial}{serial}", "{serial}_{part}"])
def test_a_pattern_that_names_no_number_is_refused(text):
    with pytest.raises(InputError, match="must have"):
        NamePattern(text)


def test_a_number_keeps_its_dots_and_a_scan_loses_its_suffix():
    names = ["SN 1.20.tif", "sn 1.20.ome.zarr", "SN 1.20", "day 2/SN 1.20/part.vgi"]
    assert [NamePattern("SN {serial}").numbers(PurePath(name)) for name in names] == [{"serial": "1.20"}] * 4
