import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from flawlight import InputError, Volume, open_volume
from flawlight.io.outputs import OutputFolder
from flawlight.io.scans.omezarr import create_ome_zarr
from flawlight.io.scans.tiff import write_tiff
from flawlight.io.units import parse_voxel_size

GREY = np.random.default_rng(0).integers(0, 65536, (12, 9, 10), dtype=np.uint16)
SPACING = (0.05, 0.02, 0.01)


def write_ome_zarr(path, grey, spacing):
    create_ome_zarr(path, grey.shape, grey.dtype, spacing, (0, 0, 0), (5, 5, 5))[0][:] = grey


def slices(folder, name="s{}.tif", write=tifffile.imwrite):
    folder.mkdir()
    for number, image in enumerate(GREY, 1):
        write(folder / name.format(number), image)


def page_by_page(path):
    for image in GREY:
        tifffile.imwrite(path, image, append=True)


def pillow_stack(path):
    first, *rest = map(Image.fromarray, GREY)
    first.save(path, save_all=True, append_images=rest, dpi=(300, 300))


def ome_tiff(path):
    sizes = {"PhysicalSizeZ": 50, "PhysicalSizeY": 20, "PhysicalSizeX": 10}
    tifffile.imwrite(path, GREY, ome=True, metadata={"axes": "ZYX", **sizes})


def imagej_microns(path):
    metadata = {"axes": "ZYX", "spacing": 50, "unit": "\\u00B5m"}
    tifffile.imwrite(path, GREY, imagej=True, resolution=(1 / 10, 1 / 20), metadata=metadata)


def ome_zarr_five_axes(path):
    axes = [{"name": "t"}, {"name": "c"}, *({"name": name, "unit": "micrometer"} for name in "zyx")]
    dataset = {"path": "s0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 50, 20, 10]}]}
    root = zarr.create_group(
        path, attributes={"ome": {"multiscales": [{"axes": axes, "datasets": [dataset]}]}}
    )
    root.create_array("s0", data=GREY[None, None])


def rgb_png(path, image):
    path.write_bytes(imagecodecs.png_encode(np.stack([image] * 3, axis=-1)))


@pytest.mark.parametrize(
    ("name", "write", "spacing"),
    [
        ("a.tif", lambda path: write_tiff(path, GREY, SPACING), SPACING),
        ("A.TIFF", lambda path: tifffile.imwrite(path, GREY, byteorder=">", compression="lzw"), None),
        ("a.tif", lambda path: tifffile.imwrite(path, GREY, bigtiff=True), None),
        ("a.tif", lambda path: tifffile.imwrite(path, GREY, imagej=True, truncate=True), None),
        ("a.tif", page_by_page, None),
        ("a.tif", pillow_stack, None),
        ("a.ome.tif", ome_tiff, SPACING),
        ("a.tif", imagej_microns, SPACING),
        ("a.npy", lambda path: np.save(path, np.asfortranarray(GREY.astype(">u2"))), None),
        ("a.ome.zarr", lambda path: write_ome_zarr(path, GREY, SPACING), SPACING),
        ("a.ome.zarr", lambda path: write_ome_zarr(path, GREY, None), None),
        ("a.zarr", ome_zarr_five_axes, SPACING),
        ("folder", slices, None),
        (
            "folder [1]",
            lambda path: slices(path, "316L part_{:04}.PNG", lambda p, i: Image.fromarray(i).save(p)),
            None,
        ),
        ("folder", lambda path: slices(path, "{}.png", rgb_png), None),
    ],
)
def test_every_format_gives_the_same_voxels(tmp_path, name, write, spacing):
    write(tmp_path / name)
    volume = open_volume(tmp_path / name)
    np.testing.assert_array_equal(volume.read(), GREY, strict=True)
    assert volume.spacing == spacing


def test_slices_go_by_number_and_a_missing_one_is_named(tmp_path):
    slices(tmp_path / "scan")
    for clutter in ("Thumbs.db", "._s3.tif", "scan.log", "preview.png"):
        (tmp_path / "scan" / clutter).write_text("clutter")
    np.testing.assert_array_equal(open_volume(tmp_path / "scan").read(), GREY)
    (tmp_path / "scan" / "s7.tif").unlink()
    with pytest.raises(InputError, match="slice 7 is missing"):
        open_volume(tmp_path / "scan")


@pytest.mark.parametrize(
    ("name", "image", "message"),
    [
        ("s5.tif", GREY[0, :5], r"s5.tif: is \(5, 10\)"),
        ("s5.tif", GREY[0].astype(np.uint8), "s5.tif: is .* uint8"),
        ("s05.tif", GREY[0], "both slice 5"),
        ("s5.tif", np.arange(270, dtype=np.uint16).reshape(9, 10, 3), "s5.tif: is a colour image"),
    ],
)
def test_an_odd_slice_is_named(tmp_path, name, image, message):
    slices(tmp_path / "scan")
    tifffile.imwrite(tmp_path / "scan" / name, image)
    with pytest.raises(InputError, match=message):
        open_volume(tmp_path / "scan").read()


@pytest.mark.parametrize(
    "write",
    [pillow_stack, page_by_page, ome_tiff, imagej_microns, lambda path: tifffile.imwrite(path, GREY)],
)
def test_a_tiff_cut_anywhere_is_refused_or_read_whole(tmp_path, write):
    write(tmp_path / "whole.tif")
    content, refused = (tmp_path / "whole.tif").read_bytes(), 0
    for length in range(1, len(content), 61):
        (tmp_path / "cut.tif").write_bytes(content[:length])
        try:
            np.testing.assert_array_equal(open_volume(tmp_path / "cut.tif").read(), GREY)
        except InputError as error:
            refused += "cut.tif" in str(error)
    assert refused > len(content) / 61 / 2


def test_a_scan_past_the_limit_is_refused_before_it_is_read():
    with pytest.raises(InputError, match="the limit is"):
        Volume(np.broadcast_to(np.uint16(0), (3000, 3000, 3000))).read()


@given(st.integers(1, 9999), st.sampled_from(["um", "µm", "μm", " UM", " microns"]))
def test_voxel_sizes_as_people_type_them(microns, unit):
    assert (
        parse_voxel_size(f"{microns}{unit}")
        == parse_voxel_size(f" {microns / 1000} mm")
        == (microns / 1000,) * 3
    )


@pytest.mark.parametrize("text", ["20", "0,02mm", "0um", "-5um", "20 px", "1um,2um", "", "nanmm"])
def test_doubtful_voxel_sizes_are_refused(text):
    with pytest.raises(InputError, match="voxel size"):
        parse_voxel_size(text)


def write_result(path, text, force=False, fail=False):
    with OutputFolder(path, "test", ("data", "done.txt"), force).writing() as staging:
        (staging / "data").mkdir()
        (staging / "data" / text).write_text(text)
        if fail:
            raise OSError(28, "No space left on device")
        (staging / "done.txt").write_text(text)


def listing(path):
    return {
        file.relative_to(path).as_posix(): file.read_text() for file in path.rglob("[!.]*") if file.is_file()
    }


def test_force_replaces_only_what_was_written(tmp_path):
    write_result(tmp_path, "old")
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "data" / "extra").write_text("mine")
    with pytest.raises(InputError, match="another folder or pass force=True"):
        write_result(tmp_path, "new")
    write_result(tmp_path, "new", force=True)
    assert listing(tmp_path) == {
        "notes.txt": "mine",
        "data/extra": "mine",
        "data/new": "new",
        "done.txt": "new",
    }


def test_force_never_replaces_a_users_file_of_the_same_name(tmp_path):
    (tmp_path / "done.txt").write_text("mine")
    with pytest.raises(InputError, match="not Flawlight's"):
        write_result(tmp_path, "new", force=True)
    assert listing(tmp_path) == {"done.txt": "mine"}


def test_a_failed_write_leaves_things_as_they_were(tmp_path):
    with pytest.raises(InputError, match="No space left"):
        write_result(tmp_path / "out", "first", fail=True)
    assert not list(tmp_path.iterdir())
    write_result(tmp_path / "out", "old")
    with pytest.raises(InputError, match="No space left"):
        write_result(tmp_path / "out", "new", force=True, fail=True)
    assert listing(tmp_path / "out") == {"data/old": "old", "done.txt": "old"}


@pytest.mark.parametrize("stray", ["s11 (1).tif", "s.tif"])
def test_an_oddly_named_slice_is_not_dropped(tmp_path, stray):
    for name in [*(f"s{number}.tif" for number in range(11)), "p_1.tif", "p_2.tif"]:
        tifffile.imwrite(tmp_path / name, np.zeros((8, 8), np.uint8))
    assert open_volume(tmp_path).shape == (11, 8, 8)
    tifffile.imwrite(tmp_path / stray, np.zeros((8, 8), np.uint8))
    with pytest.raises(InputError, match="looks like a slice"):
        open_volume(tmp_path)


@pytest.mark.parametrize(("pixel", "spacing"), [(0.5, (1, 0.5, 0.5)), (0.02, None)])
def test_imagej_without_a_slice_spacing(tmp_path, pixel, spacing):
    metadata = {"unit": "mm", "axes": "ZYX"}
    grey = np.zeros((5, 8, 8), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", grey, imagej=True, resolution=(1 / pixel,) * 2, metadata=metadata)
    assert open_volume(tmp_path / "a.tif").spacing == spacing
