"""Failed melts, dim lasers, and the files of a build that went wrong."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from flawlight import InputError, grid_meltpool
from flawlight.arrays.boxes import whole
from flawlight.meltpool import watch as builds
from flawlight.meltpool.grid.levels import History
from flawlight.meltpool.indications import prepare_build
from flawlight.simulate.build import simulate_build
from flawlight.tiles.work import temporary_work
from flawlight.volumes.training.suspects import find_suspects

LAYERS = {number: simulate_build(faults=0).layer(number) for number in range(1, 8)}
SIGNAL, SECOND = pl.col("signal"), pl.col("laser") == 2
POWER = pl.when(SIGNAL > 200).then(200).otherwise(0.3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


def write(change=lambda table, number: table, name="layer_{}.csv".format, count=3):
    for number in range(1, count + 1):
        change(LAYERS[number], number).write_csv(Path("in", name(number)))


def gridded(**settings):
    said = []
    return grid_meltpool("in", "out", force=True, warn=said.append, **settings)[0], " ".join(said)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    pl.concat(LAYERS.values()).write_csv(path := tmp_path_factory.mktemp("sound") / "a.csv")
    return grid_meltpool(path, path.with_name("out"))[0].read()


def assert_sound(sound, **settings):
    volume, said = gridded(**settings)
    np.testing.assert_allclose(volume.read(), sound[:3], atol=3e-3)
    assert (volume.spacing, said) == ((0.04, 0.1, 0.1), "")


def near(radius):
    return (pl.col("x") - 4) ** 2 + (pl.col("y") - 2.5) ** 2 < radius**2


@pytest.mark.parametrize(
    ("where", "gain", "power"),
    [
        (near(0.2), 0.1, False),
        (near(0.7), 0.1, False),
        (SECOND, 0.02, False),
        (pl.lit(True), 0, False),
        (SECOND, 0.6, False),
        (SECOND, 0, True),
        (pl.lit(True), 0, True),
    ],
    ids=["speck", "spot", "laser", "layer", "dim laser", "laser with power", "layer with power"],
)
def test_only_the_dark_or_dim_area_is_cold(sound, where, gain, power):
    write(
        lambda table, number: table.with_columns(
            signal=pl.when(where & (number in (5, 6))).then(SIGNAL * gain).otherwise(SIGNAL),
            **{"power": POWER} if power else {},
        ),
        count=7,
    )
    ratio = gridded()[0].read()
    np.testing.assert_allclose(ratio[4:6, 45, 125], gain, atol=0.08)  # at x 4 and y 2.5
    np.testing.assert_allclose(
        np.nanmedian(ratio[4:6, :, :80]), gain if where.meta.is_literal() else 1, atol=0.02
    )
    np.testing.assert_array_equal(ratio[6], sound[6])
    assert np.mean(np.isnan(ratio[4:6]) != np.isnan(sound[4:6])) < 0.01


@pytest.mark.parametrize("cell", ["100um", "50um"])
def test_slow_jumps_and_run_outs_are_not_cold(cell):
    """A tapering ring, crossed at the marking pace from well outside it. Only the power tells the truth."""
    tables = []
    for number in range(1, 5):
        along, across = np.meshgrid(np.arange(-3.6, 3.6, 0.035), np.arange(-2.9, 2.9, 0.1))
        along[::2] *= -1
        inside = abs(along) < np.sqrt(9 - across**2) + 0.5
        points = (along + 1j * across)[inside] * np.exp(1.17j * number)
        lit = (abs(points) < 3 - 0.04 * number) & (abs(points) > 1)
        points = np.r_[points, np.arange(-3.5, 3.5, 0.035) + 1.53j]
        lit = np.pad(lit, (0, len(points) - len(lit)))
        tables.append(pl.DataFrame({"x": points.real, "y": points.imag, "layer": number, "on": lit}))
    table = pl.concat(tables).with_columns(signal=20 + 1000 * pl.col("on"))
    table.write_csv("in/a.csv")
    truth = gridded(voxel_size=cell)[0].read()
    table.drop("on").write_csv("in/a.csv")
    volume, said = gridded(voxel_size=cell)
    np.testing.assert_array_equal(volume.read(), truth)
    assert "Record the laser's power" in said


def test_a_long_dim_spell_stays_cold_and_its_end_is_not_hot():
    history = History()
    gains = [history.gain(level) for level in [100] * 11 + [50] * 10 + [100] * 60 + [50] * 60 + [100] * 9]
    assert gains == [1] * 11 + [0.5] * 10 + [1] * 60 + [0.5] * 51 + [1] * 18


def test_rows_out_of_order_are_warned_of():
    write(lambda table, number: table.sample(fraction=1, shuffle=True, seed=0))
    assert "do not follow the laser's path in layers 1, 2, 3" in gridded()[1]


@pytest.mark.parametrize(
    ("change", "settings"),
    [
        (lambda table, _: table.with_columns(power=POWER), {}),
        (lambda table, _: table.with_columns(pl.col("z") + (pl.int_range(pl.len()) % 3 - 1) * 1e-4), {}),
        (
            lambda table, _: table.with_columns(pl.col("x", "y") * 100).rename({"z": "z [mm]"}),
            {"unit": "0.01mm"},
        ),
    ],
    ids=["idle power", "jitter", "units"],
)
def test_untidy_columns(sound, change, settings):
    write(change)
    assert_sound(sound, **settings)


@pytest.mark.parametrize(
    "names",
    [
        ("layer_0.96mm.csv", "layer_1mm.csv", "layer_1.04mm.csv"),
        ("z_40um.csv", "z_80um.csv", "z_120um.csv"),
        ("layer_1_fixed.csv", "layer_2.csv", "layer_3.csv"),
        ("layer_1.csv", "layer_2.csv", "layer_3 (1).tsv"),
        ("job1.001.csv", "job1.002.csv", "job1.003.csv"),
    ],
    ids=lambda names: names[0],
)
def test_layers_by_name(sound, names):
    write(lambda table, _: table.drop("z"), lambda number: names[number - 1])
    assert_sound(sound, layer_thickness="40um")


def test_points_that_group_thousands_even_beyond_the_head():
    write(
        lambda table, _: table.with_columns(SIGNAL.mul(0.7).round().cast(int)).filter(SECOND | (SIGNAL < 999))
    )
    truth = gridded()[0].read()
    for path in Path("in").iterdir():
        table = pl.read_csv(path).with_columns(SIGNAL.cast(str).str.replace(r"(\d)(\d{3})$", "$1.$2"))
        table.write_csv(path, separator=";", decimal_comma=True)
    np.testing.assert_allclose(gridded()[0].read(), truth, atol=3e-3)


def test_named_lasers_in_parquet(sound):
    pl.concat(LAYERS[n] for n in (1, 2, 3)).with_columns(laser=pl.format("L{}", "laser")).write_parquet(
        "in/a.pq"
    )
    assert_sound(sound)


@pytest.mark.parametrize("last", ["laser", "note"])
def test_a_cut_off_row_is_named(last):
    write(lambda table, _: table.rename({"laser": last}))
    with Path("in/layer_2.csv").open("a") as file:
        file.write("1.0,2.0,0.08,13")
    with pytest.raises(InputError, match=f"layer_2.csv, line {len(LAYERS[2]) + 2}"):
        gridded()


def test_the_report_repeats_what_gridding_warned_of(run):
    write(lambda table, number: table.filter(~SECOND | (number != 2)), count=7)
    Path("in/layer_5.csv").unlink()
    assert run("meltpool", "in", "--out", "build")[0] == 0
    assert run("inspect", "build", "--detector", "contrast", "--out", "out")[0] == 0
    page = Path("out/report.html").read_text()
    assert ("no lit samples in layer 2" in page, "Not judged: layer 5," in page) == (True, True)


def test_what_is_left_out_is_named(run, caplog):
    write(lambda table, number: table.filter(~SECOND | (number != 2)), count=4)
    LAYERS[1].write_csv("in/layer_1 - Copy.csv")
    Path("in/layer_3.csv").write_text("")
    code, output, _ = run("meltpool", "in", "--out", "out")
    wanted = ("Left out layer_1 - Copy.csv", "layer_3.csv holds no", "no lit samples in layer 2")
    assert (code, [text in output for text in wanted], caplog.text) == (0, [True] * 3, "")


@pytest.mark.parametrize(
    ("kept", "rest", "warning"),
    [(3000, True, "looks unfinished"), (3000, False, "may be cut short"), (0, False, "holds no samples")],
)
def test_watching_waits_for_the_last_layer_and_ignores_logs(monkeypatch, kept, rest, warning):
    def dimmed(table, number):
        return table.with_columns(signal=pl.when(near(0.5) & (number > 1)).then(0).otherwise(SIGNAL))

    write(dimmed, count=4)
    once, last = gridded()[0].read(), Path("in/layer_4.csv")
    whole, clock, said = last.read_text(), [0], []
    last.write_text("".join(whole.splitlines(True)[:kept]))

    def printer(seconds):
        clock[0] += seconds
        Path(f"in/log_{clock[0]}.txt").write_text("recoating")
        if rest and clock[0] == 20:
            last.write_text(whole)

    monkeypatch.setattr(builds, "time", type("Time", (), {"sleep": printer, "monotonic": lambda: clock[0]}))
    volume = builds.watch_meltpool(
        Path("in"), Path("live"), builds.gridding(), None, print, layers=4, patience=40, warn=said.append
    )
    np.testing.assert_array_equal(volume.read()[: 3 + rest], once[: 3 + rest])
    assert (warning in " ".join(said), clock[0] < 40) == (True, rest)


def test_faults_beside_a_lost_layer_are_not_taught_as_sound():
    build = simulate_build(layers=16, faults=12)
    pl.concat(build.layer(number) for number in range(1, 17) if number != 8).write_csv("in/all.csv")
    volume, _ = gridded()
    view = prepare_build(volume, temporary_work())[whole(volume.shape)]
    suspects = find_suspects(view)
    cells = ((build.faults.select("z", "y", "x").to_numpy() - volume.origin) / volume.spacing).round()
    centres = tuple(cells.astype(int).T)
    recorded = np.isfinite(np.asarray(volume.data)).any(axis=(1, 2))[centres[0]]
    assert recorded.sum() >= 8
    assert suspects[centres][recorded].all()
    assert suspects[view.part].mean() < 0.15
