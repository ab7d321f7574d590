"""Tables, images, lengths and encodings as people and printers write them."""

import random
import struct
import zlib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tifffile

from flawlight import InputError, grid_meltpool
from flawlight.io.headers import decoded
from flawlight.io.units import parse_length, parse_voxel_size
from flawlight.meltpool.read import tables
from flawlight.meltpool.read.columns import Reading
from flawlight.volumes.verdicts.rules import read_rules

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
LAYERS = np.pad(np.random.default_rng(0).integers(900, 1100, (4, 12, 14), np.uint16), [(0,), (2,), (2,)])
Z, Y, X = np.nonzero(LAYERS)
MICRONS = pl.DataFrame({"x": 100 * X, "y": 100 * Y, "z": 30 * Z + 30, "signal": LAYERS[Z, Y, X]})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


def read(text=None, encoding="utf-8", **settings):
    if text is not None:
        Path("a.csv").write_bytes(text.encode(encoding))
    return pl.concat(tables.read_samples(Path("a.csv"), Reading(**settings))).drop("line").to_numpy()


def gridded(source, **settings):
    return grid_meltpool(source, "out", force=True, **settings)[0]


@pytest.mark.parametrize("seed", range(100))
def test_any_way_of_saving_gives_the_numbers_that_were_saved(seed, monkeypatch):
    pick = random.Random(seed).choice
    monkeypatch.setattr(tables, "_BLOCK_BYTES", pick([300, 1 << 20]))
    values = np.random.default_rng(seed).uniform([-3000, -3000, 0], 3000, (30, 3)).round([1, 2, 4][seed % 3])
    separator, decimal = pick(",;\t|"), pick(".,")
    thousands, padding = pick(["", " ", "\xa0", "'", ".,".replace(decimal, "")]), pick(["", "", " "])
    marks, is_quoted = str.maketrans({",": thousands, ".": decimal}), pick([False, True])
    rows = [["Notiz", "x [µm]", "Y (µm)", "Signal"]]
    rows += [[pick(["", "Düse 5; 6, 7"]), *(f"{one:,}".translate(marks) for one in row)] for row in values]
    lines = [
        (separator + padding).join(f'"{cell}"' if is_quoted or separator in cell else cell for cell in row)
        for row in rows
    ]
    lines.insert(pick(range(1, 30)), pick(["", separator * 3, "# recoating"]))
    title = pick([[], ["Bauteil 7; 20 °C, ±2", ""], [f"sep={separator}"]])
    text = pick(["\n", "\r\n", "\r"]).join(title + lines + pick([[], [""]]))
    np.testing.assert_allclose(read(text, pick(ENCODINGS)), values * [1e-3, 1e-3, 1], rtol=1e-6)


@pytest.mark.parametrize(
    ("rows", "signal"),
    [
        ("1,5;2;950|1,5;2;1.020", [950, 1020]),
        ("1.5;2;950|1.5;2;1,020", [950, 1020]),
        ("1;2;0.950|1;2;1.020", [0.95, 1.02]),
        ("1,5;2;0.950|1,5;2;1.020", [0.95, 1.02]),
        ("12.345;2;1.950|12.346;2;1.020", [1.95, 1.02]),
        ("12,345;2;1,950|12,346;2;1,020", [1.95, 1.02]),
    ],
)
def test_the_other_numbers_settle_a_mark(rows, signal):
    np.testing.assert_allclose(read("x;y;signal\n" + rows.replace("|", "\n"))[:, 2], signal, rtol=1e-6)


@pytest.mark.parametrize(("separator", "mark"), [";.", ";,", "\t.", ",."])
@pytest.mark.parametrize("before", [1, 3000])
def test_a_mark_that_nothing_settles_is_asked_about(separator, mark, before, monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK_BYTES", 5000)
    text = ("x y signal\n" + "1 2 950\n" * before + f"1 2 1{mark}020\n").replace(" ", separator)
    with pytest.raises(InputError, match=f"a.csv, line {before + 2}: .*1[{mark}]020.*--decimal"):
        read(text)
    assert read(decimal=mark)[-1, 2] == pytest.approx(1.02)
    assert read(decimal=".,".replace(mark, ""))[-1, 2] == 1020


def test_the_decimal_option(run):
    MICRONS.write_csv("plain.csv")
    grouped = MICRONS.select(pl.all().cast(str).str.replace(r"(\d)(\d{3})$", "$1.$2"))
    grouped.write_csv("grouped.csv", separator=";")
    command = "meltpool", "grouped.csv", "--unit", "um", "--out", "grouped"
    assert "--decimal" in run("meltpool", "grouped.csv", "--out", "grouped")[2]
    assert (run(*command)[0], run(*command, "--decimal", "dash")[0]) == (2, 2)
    assert run(*command, "--decimal", "comma")[0] == 0
    np.testing.assert_array_equal(
        gridded("grouped.csv", unit="um", decimal="comma").read(), gridded("plain.csv", unit="um").read()
    )


@pytest.mark.parametrize(
    ("header", "delimiter"),
    [("x y signal", " "), ("x y signal", ","), ("x, y, signal", "\t"), ("Job 7\nx [mm] y [mm] signal", " ")],
)
@pytest.mark.parametrize("form", ["%.18e", "%10.4f"])
def test_numpy_savetxt(header, delimiter, form):
    values = np.random.default_rng(1).uniform(-9, 9, (20, 3))
    np.savetxt("a.csv", values, form, delimiter, header=header, footer="end")
    np.testing.assert_allclose(read(), values, atol=1e-4)


def test_notes_with_quotes_and_line_breaks_do_not_shift_rows():
    text = 'x,y,signal,note\n1,2,3,5" plate\n4,5,6,"two\nlines"\n7,8,9,\n'
    np.testing.assert_array_equal(read(text), np.arange(1, 10).reshape(3, 3))
    with pytest.raises(InputError, match="line 6: '1,2,hot,'"):
        read(text + "1,2,hot,\n")


@pytest.mark.parametrize("column", ["z", "layer"])
@pytest.mark.parametrize("stray", [2e6, -2e6, 1e25, 1e300])
def test_a_stray_layer_is_named_by_its_line(column, stray):
    table = MICRONS.with_columns(pl.col("z") // (30 if column == "layer" else 1)).rename({"z": column})
    lines = table.write_csv().splitlines()
    Path("a.csv").write_text("\n".join([*lines[:40], f"0,0,{stray},1000", *lines[40:]]))
    with pytest.raises(InputError, match=r"a.csv, line 41"):
        gridded("a.csv", unit="um", layer_thickness="30um")


def test_absurd_layers_and_places():
    for number in (1, 2, 3, 20240101):
        MICRONS.drop("z").write_csv(f"in/layer_{number}.csv")
    with pytest.raises(InputError, match=r"layer_20240101.csv: layer 20240101 is 20,240,098 layers away"):
        gridded("in", unit="um", layer_thickness="30um")
    for table, cause in [
        (pl.DataFrame({"x": 1, "y": 1, "layer": range(200_000), "signal": 9}), "over 100,000 layers"),
        (MICRONS.with_columns(x=1e25), "from the origin"),
        (MICRONS.with_columns(pl.col("z") * 1e4), "300 mm above"),
    ]:
        table.write_csv("a.csv")
        with pytest.raises(InputError, match=cause):
            gridded("a.csv", unit="um")


@pytest.mark.parametrize("power", [{}, {"power": 200}])
def test_a_dead_sensor_is_not_a_sound_build(power):
    MICRONS.with_columns(signal=0, **power).write_csv("a.csv")
    with pytest.raises(InputError, match="signal is zero throughout"):
        gridded("a.csv", unit="um")
    MICRONS.with_columns(signal=4095, **power).write_csv("a.csv")
    with pytest.warns(UserWarning, match="never changes in layers 1 to 4"):
        gridded("a.csv", unit="um")


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"imagej": True}])
def test_eos_names_and_a_stack_give_the_same_cells(options):
    for number, height, layer in zip(
        range(32, 36), ["000_990", "001_020", "001_050", "001_080"], LAYERS, strict=True
    ):
        tifffile.imwrite(f"in/SI100120250102030405_{number}_{height}_Max_32F.tif", layer.astype(np.float32))
    named = gridded("in", voxel_size="125um")
    assert (named.first_layer, named.origin[0], named.spacing) == (32, 0.99, (0.03, 0.125, 0.125))
    cells = named.read()
    tifffile.imwrite("stack.tif", LAYERS, photometric="minisblack", **options)
    stack = gridded("stack.tif", voxel_size="125um", layer_thickness="30um")
    assert (stack.first_layer, stack.spacing) == (1, named.spacing)
    np.testing.assert_allclose(stack.read(), cells, rtol=1e-5)
    np.testing.assert_array_equal(np.isnan(cells), LAYERS == 0)


def test_the_glow_around_a_part_is_left_out_and_a_dark_spot_in_it_is_cold():
    images = np.where(LAYERS, LAYERS, 60)
    images[:, 7:10, 7:10] = 60
    tifffile.imwrite("stack.tif", images, photometric="minisblack")
    cells = gridded("stack.tif", voxel_size="100um").read()
    np.testing.assert_array_equal(np.isnan(cells), LAYERS == 0)
    np.testing.assert_allclose(cells[:, 8, 8], 0.06, atol=0.01)


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize(("side", "colour"), [(200_000, 0), (12_000, 0), (9000, 0), (8000, 6)])
def test_a_png_is_refused_by_its_claim(side, colour):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, colour, 0, 0, 0), b"IDAT", b"IEND"]
    body = b"".join(
        struct.pack(">I", len(one) - 4) + one + struct.pack(">I", zlib.crc32(one)) for one in chunks
    )
    for number in (1, 2):
        Path(f"in/layer_{number}.png").write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    with pytest.raises(InputError, match=r"layer_1.png: claims .* pixels"):
        gridded("in", voxel_size="100um")


@pytest.mark.parametrize("tag", ["ImageWidth", "TileWidth"])
def test_a_later_tiff_is_refused_by_its_claim(tag):
    for number in (1, 2):
        tifffile.imwrite(f"in/layer_{number}.tif", LAYERS[number], tile=(16, 16), compression="zlib")
    with tifffile.TiffFile("in/layer_2.tif", mode="r+b") as file:
        file.pages.first.tags[tag].overwrite(200_000)
    with pytest.raises(InputError, match=r"layer_2.tif: claims 200000 x 16 pixels"):
        gridded("in", voxel_size="100um")


def rules(text, encoding="utf-8"):
    Path("rules.toml").write_bytes(text.encode(encoding))
    return read_rules(Path("rules.toml"))


@pytest.mark.parametrize(
    "text", ["1e999 mm", "1e-200mm", "1e-999 um", "5000 m", "9" * 400 + "mm"], ids=range(5)
)
def test_absurd_lengths_are_refused_wherever_they_are_typed(text):
    for attempt in (
        lambda: parse_voxel_size(text),
        lambda: rules(f'max_diameter = "{text}"'),
        lambda: gridded("in", layer_thickness=text),
        lambda: gridded("in", unit=text),
    ):
        with pytest.raises(InputError, match=r"is too (large|small)"):
            attempt()


@pytest.mark.parametrize("text", ["40um", "0,04 mm", ".004 CM", "4e-5m", "+40\xa0µm"])
def test_options_and_rules_read_a_length_alike(text):
    assert parse_length(text, "it") == rules(f'max_diameter = "{text}"').max_diameter.value == 0.04


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_rules_as_people_type_them(encoding):
    found = rules('part = 114\rmax_diameter =\xa0"300 µm"\r\nmax_count = "3"', encoding)
    assert (found.part, found.max_diameter.value, found.max_count) == ("114", 0.3, 3)
    with pytest.raises(InputError, match="part: a name goes in quotes"):
        rules("part = 114.10\nmax_count = 3")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_symbols_survive_every_encoding(encoding):
    words, chance = ["µm", "[µm]", "°C", "Größe", " = ", "\n", "1.5", ";", "±2", "“a”", "#"], random.Random(0)
    for count in [1, 2, 5, 20, 2000] * 20:
        text = "".join(chance.choices(words, k=count))
        assert decoded(text.encode(encoding)) == text
