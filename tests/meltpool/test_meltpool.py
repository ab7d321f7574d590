import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tifffile
from polars.testing import assert_frame_equal

from flawlight import InputError, VolumeDetector, grid_meltpool
from flawlight.meltpool import watch as builds
from flawlight.simulate.build import simulate_build

SAMPLES = pl.concat(simulate_build(faults=0).layer(number).head(1500).drop("laser") for number in (1, 2, 3))
CLEAN = SAMPLES.write_csv()


def gridded(source, **settings):
    return grid_meltpool(source, source.with_name("build.ome.zarr"), force=True, **settings)[0]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    (path := tmp_path_factory.mktemp("clean") / "a.csv").write_text(CLEAN)
    return gridded(path)


def assert_same(volume, clean):
    np.testing.assert_allclose(volume.read(), clean.read(), rtol=1e-3)
    assert (volume.spacing, volume.origin) == (clean.spacing, clean.origin)


def test_cells_are_in_machine_coordinates_and_missing_is_not_zero(clean):
    on = SAMPLES.filter(pl.col("signal") > 200).select("z", "y", "x").to_numpy()
    expected = np.zeros(clean.shape, bool)
    expected[tuple(np.floor((on - clean.origin) / clean.spacing + 0.5001).astype(int).T)] = True
    np.testing.assert_array_equal(np.asarray(clean.valid), expected)
    np.testing.assert_array_equal(np.isnan(clean.read()), ~expected)
    assert clean.spacing == (0.04, 0.1, 0.1)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n"), "utf-8-sig"),
        ("Build 7, Müller\n\n" + CLEAN.replace("x,y,z,signal", " X [mm],Y (mm), Z,Intensity"), "cp1252"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace("\n", "\n\n,,,\n", 9) + "\n\n", "utf-8"),
        (CLEAN.replace(",", "   ").replace("\n", "\r"), "utf-8"),
        (re.sub(r"([^,\n]+)", lambda match: '"' + match[1].replace(".", ",") + '"', CLEAN), "utf-8"),
        (CLEAN.replace(",", " , ").replace("\n", ",\n"), "utf-8"),
        (
            SAMPLES.select(
                "signal", pl.col("x", "y", "z").mul(1000).round(2).name.suffix("_um"), note=pl.lit("a, b")
            ).write_csv(),
            "utf-8",
        ),
        (
            re.sub(r",(\d)(\d{3}\.\d)\n", r',"\1,\2"\n', CLEAN)
            .replace("-", "−")
            .replace("\n", "\nmm,mm,mm,mV\n", 1),
            "utf-8",
        ),
    ],
    ids=range(9),
)
def test_a_table_as_people_save_it(tmp_path, clean, text, encoding):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert_same(gridded(tmp_path / "a.csv"), clean)


def test_parquet_and_the_printers_own_folders(tmp_path, clean):
    SAMPLES.rename({"signal": "Diode"}).write_parquet(tmp_path / "a.parquet")
    assert_same(gridded(tmp_path / "a.parquet", columns={"signal": "diode"}), clean)
    for name in ("ampm", "aconity"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "notes.txt").write_text("calibrated on Monday")
    for number, layer in enumerate(SAMPLES.partition_by("z"), 1):
        names = {
            "Start time": 0,
            "Duration": 20,
            "Demand X": "x",
            "Demand Y": "y",
            "Demand laser power (mean)": 200 * (pl.col("signal") > 200),
        }
        ampm = layer.select(
            **names,
            **{
                "MeltVIEW plasma (mean)": 1,
                "MeltVIEW melt pool (mean)": "signal",
                "MeltVIEW melt pool (median)": 0,
            },
        )
        ampm.write_csv(tmp_path / "ampm" / f"Packet data for layer {number}, laser 2.txt", separator="\t")
        aconity = layer.select(
            pl.col("x", "y").mul(1e4).round().cast(int), pl.col("signal").mul(10).round().cast(int), other=7
        )
        aconity.write_csv(tmp_path / "aconity" / f"{layer['z'][0]}.pcd", separator=" ", include_header=False)
    assert_same(gridded(tmp_path / "ampm", layer_thickness="40um"), clean)
    assert_same(gridded(tmp_path / "aconity", unit="0.1um"), clean)
    for name, cause in (("ampm", "--layer-thickness"), ("aconity", "--unit")):
        with pytest.raises(InputError, match=cause):
            gridded(tmp_path / name)


def test_layer_images_and_a_missing_layer(tmp_path):
    (tmp_path / "eos").mkdir()
    for number in (8, 9, 11):
        part = np.random.default_rng(number).integers(890, 910, (30, 30), np.uint16)
        tifffile.imwrite(tmp_path / "eos" / f"job7_{number}.tif", np.pad(part, 5))
    with pytest.warns(UserWarning, match="layer 10"):
        volume, missing = grid_meltpool(tmp_path / "eos", tmp_path / "out", voxel_size="40um,125um,125um")
    assert (np.asarray(volume.valid).sum(axis=(1, 2)).tolist(), missing, volume.origin) == (
        [900, 900, 0, 900],
        [10],
        (0.32, 0, 0),
    )


@pytest.mark.parametrize("row", ["1,2,0.04,", "1,2,0.04,hot", "1,5,2,5,0.04,900", "1,2", "1,2,0.04,nan"])
def test_a_bad_row_is_named_by_its_line(run, row):
    lines = CLEAN.splitlines()
    Path("a.csv").write_text("\n".join(["title", *lines[:2000], "", row, *lines[2000:]]))
    code, _, errors = run("meltpool", "a.csv", "--out", "out")
    assert (code, "a.csv, line 2003" in errors, [path.name for path in Path().iterdir()]) == (
        2,
        True,
        ["a.csv"],
    )


def test_the_scan_strategy_leaves_no_pattern(tmp_path):
    simulate_build(layers=6, faults=0, seed=3).write(tmp_path / "sound")
    ratio = gridded(tmp_path / "sound" / "layers").read()
    assert np.nanstd(ratio) < 0.065
    assert np.nanmean(abs(ratio - 1) > 0.25) < 2e-4


def test_watching_ends_as_one_run_does_and_survives_a_restart(run, monkeypatch):
    assert run("simulate", "--meltpool", "--size", 24, "--defects", 0, "--out", "sound")[0] == 0
    build = simulate_build(layers=24, faults=3, seed=5)
    replace(
        build, faults=build.faults.with_columns(change=0.45 * pl.col("change").sign(), radius=0.35)
    ).write(Path("flawed"))
    assert [
        run("meltpool", f"{name}/layers", "--out", f"{name}.ome.zarr")[0] for name in ("sound", "flawed")
    ] == [0, 0]
    VolumeDetector(detector="contrast").fit("sound.ome.zarr").save("model")
    assert "3 indications" in run("inspect", "flawed.ome.zarr", "--model", "model", "--out", "once")[1]
    once, page = (
        pl.read_csv("once/defects.csv"),
        re.sub(r'"data:[^"]*"', "", Path("once/report.html").read_text()),
    )
    np.testing.assert_allclose(
        once.sort("x").select("x", "y", "z"), build.faults.sort("x").select("x", "y", "z"), atol=0.1
    )
    assert ("indication" in page, "pore" in page.lower()) == (True, False)

    Path("live").mkdir()
    clock, printed = [0], []

    def printer(seconds):
        """Each wait finishes three layers, and leaves the next one's file cut off in the middle of a row."""
        clock[0] += 1
        for number in range(1, min(3 * clock[0], 24) + 1):
            if number > 3 * clock[0] - 3:
                shutil.copy(f"flawed/layers/layer_{number}.csv", "live")
        if 3 * clock[0] < 24:
            Path(f"live/layer_{3 * clock[0] + 1}.csv").write_text("x,y,z,signal,laser\n1.5,2")
        if clock[0] == 6:
            raise RuntimeError("the power went")

    monkeypatch.setattr(
        builds, "time", type("Time", (), {"sleep": printer, "monotonic": lambda: 4.0 * clock[0]})
    )
    look = builds._look
    monkeypatch.setattr(
        builds,
        "_look",
        lambda volume, detector, told, tell, last: look(
            volume,
            detector,
            told,
            lambda row: printed.append(volume.shape[0] - row["layer"]) or tell(row),
            last,
        ),
    )
    command = "meltpool", "live", "--out", "live.ome.zarr", "--watch", "--model", "model", "--layers", 24
    with pytest.raises(RuntimeError, match="power"):
        run(*command)
    code, output, _ = run(*command)
    assert (code, output.count("indication in layer"), len(printed), max(printed) <= 6) == (0, 3, 3, True)
    assert_frame_equal(pl.read_csv("live-report/defects.csv"), once)
