"""One volume in every format, written by other programs wherever one exists, and the files that must be
refused."""

import json
import struct
from pathlib import Path

import h5py
import nibabel
import nrrd
import numpy as np
import pydicom
import pytest
import SimpleITK
import tifffile
import zarr
from compound_files import write_compound
from phantoms import ball, scanned
from polars.testing import assert_frame_equal

from flawlight import InputError, Volume, VolumeDetector, open_volume
from flawlight.io.scans.masks import load_truth
from flawlight.io.scans.opening import open_mask
from flawlight.io.scans.tiff import write_tiff

GREY = scanned(~ball((20, 24, 28), (9, 11, 15), 3))
STEP = 0.02
CUBES = (STEP,) * 3
HEIGHTS = STEP * np.arange(20)

VGI = """{volume1}
[representation]
size = 28 24 20
datatype = float
bitsperelement = 32
[file1]
Size = 28 24 20
Name = D:\\old place\\old name.vol
SkipHeader = 6
Datatype = unsigned integer
BitsPerElement = 16
{volumeprimitive1}
[geometry]
resolution = 20 20 20
unit = µm
"""
PCR = "[ROI]\nROI_SizeX=1\n[VolumeData]\n"
PCR += "Volume_SizeX=28\nVolume_SizeY=24\nVolume_SizeZ=20\nVoxelSizeRec=0.02\nFormat=5\n"


def vgi(path, text=VGI, encoding="cp1252"):
    path.with_suffix(".vgi").write_bytes(text.encode(encoding))
    path.with_suffix(".vol").write_bytes(b"header" + GREY.tobytes())


def pcr(path):
    path.with_suffix(".pcr").write_text(PCR)
    GREY.tofile(path.with_suffix(".vol"))


def rek(path, sides=(28, 24, 16, 20)):
    path.write_bytes(
        (struct.pack("<4H", *sides).ljust(584, b"\0") + struct.pack("<2f", 20, 20)).ljust(2048, b"\0")
        + GREY.tobytes()
    )


def txm(path):
    numbers = {"ImageWidth": 28, "ImageHeight": 24, "NoOfImages": 20, "DataType": 5}
    info = {name: struct.pack("<I", value) for name, value in numbers.items()} | {
        "PixelSize": struct.pack("<f", 20)
    }
    write_compound(
        path, {"ImageInfo": info, "ImageData1": {f"Image{k}": one.tobytes() for k, one in enumerate(GREY, 1)}}
    )


def itk(path, compress=False, spacing=CUBES, origin=(0, 0, 0)):
    image = SimpleITK.GetImageFromArray(GREY)
    image.SetSpacing(spacing[::-1])
    image.SetOrigin(origin[::-1])
    SimpleITK.WriteImage(image, path, compress)


def dicom(folder, positions=HEIGHTS, series="1.2.3"):
    folder.mkdir(exist_ok=True)
    for k, position in enumerate(positions):
        file = pydicom.Dataset()
        file.set_pixel_data(GREY[k], "MONOCHROME2", 16)
        file.SOPClassUID, file.SeriesInstanceUID, file.SliceThickness = pydicom.uid.CTImageStorage, series, 1
        file.PixelSpacing, file.ImagePositionPatient = [STEP, STEP], [0, 0, round(position, 6)]
        file.save_as(folder / f"{series}-{7 * k % 20}", enforce_file_format=True)


def nexus(path):
    with h5py.File(path, "w") as file:
        file["entry/mask"] = GREY > 0
        data = file.create_group("entry/data")
        data.attrs.update(signal="volume", axes=["x", "y", "z"])
        data.create_dataset("volume", data=GREY.T, chunks=(5, 5, 5), compression="gzip")
        for name, side in zip("zyx", GREY.shape, strict=True):
            data.create_dataset(name, data=20.0 * np.arange(side)).attrs["units"] = "um"


def hdf5(path, **more):
    with h5py.File(path, "w") as file:
        file.create_dataset("exchange/data", data=GREY).attrs["element_size_um"] = [20, 20, 20]
        file["exchange"].update(more)


WRITERS = {
    "a.vgi": vgi,
    "b.vol": vgi,
    "c.pcr": pcr,
    "d.vol": pcr,
    "e.rek": rek,
    "f.txm": txm,
    "dicom": dicom,
    "g.nxs": nexus,
    "h.h5": hdf5,
    "i.tif": lambda path: write_tiff(path, GREY, CUBES),
    "j.nrrd": lambda path: nrrd.write(
        str(path), GREY.T.astype(">u2"), {"encoding": "bzip2", "spacings": [20] * 3, "units": ["um"] * 3}
    ),
    **{f"plain.{suffix}": itk for suffix in ("mhd", "mha", "nrrd", "nii", "nii.gz")},
    "detached.nhdr": itk,
    **{f"packed.{suffix}": lambda path: itk(path, True) for suffix in ("mhd", "mha", "nrrd")},
}


def test_every_format_gives_the_same_voxels_spacing_and_table(tmp_path):
    detector = VolumeDetector(detector="contrast").fit(GREY)
    expected = detector.inspect(Volume(GREY, CUBES))
    assert len(expected.defects) == 1
    for name, write in WRITERS.items():
        write(tmp_path / name)
    GREY.astype(">u2").tofile(tmp_path / "part_28x24x20_uint16_be.raw")
    (tmp_path / "bare.raw").write_bytes(b"123" + GREY.tobytes())
    zarr.create_group(tmp_path / "k.zarr").create_array("inner/grey", data=GREY)
    volumes = [open_volume(tmp_path / name) for name in WRITERS]
    volumes += [open_volume(tmp_path / name, "20um") for name in ("part_28x24x20_uint16_be.raw", "k.zarr")]
    volumes += [
        open_volume(
            tmp_path / "bare.raw", STEP, shape="28x24x20", dtype="uint16", byte_order="Little", offset=3
        )
    ]
    for volume in volumes:
        np.testing.assert_array_equal(volume.read(), GREY, volume.name, strict=True)
        assert (volume.spacing, volume.origin) == (CUBES, (0, 0, 0)), volume.name
        result = detector.inspect(volume)
        assert_frame_equal(result.defects, expected.defects, check_exact=True)
        assert result.summary["scan_sha256"] == expected.summary["scan_sha256"]


@pytest.mark.parametrize("suffix", ["mhd", "nrrd", "nii"])
def test_axes_and_origin_are_as_itk_has_them(tmp_path, suffix):
    itk(tmp_path / f"a.{suffix}", spacing=(0.05, 0.02, 0.01), origin=(3, -2, 1))
    volume = open_volume(tmp_path / f"a.{suffix}")
    assert (volume.spacing, volume.origin) == ((0.05, 0.02, 0.01), (3, -2, 1))


def test_a_scaled_nifti_gives_its_real_values(tmp_path):
    nibabel.save(nibabel.Nifti1Image(GREY.T / 1000, np.eye(4), dtype=np.int16), tmp_path / "a.nii")
    np.testing.assert_allclose(open_volume(tmp_path / "a.nii").read(), GREY / 1000, atol=0.001)


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (str.upper, "utf-8"),
        (lambda text: text.replace("\n", " \r\n").replace(" = ", "\t=  "), "utf-8-sig"),
        (lambda text: text.replace("\n", "\r"), "utf-16"),
    ],
)
def test_headers_read_the_same_however_they_were_saved(tmp_path, change, encoding):
    vgi(tmp_path / "a", change(VGI), encoding)
    assert open_volume(tmp_path / "a.vgi").spacing == CUBES
    for suffix in (".mhd", ".nhdr"):
        itk(path := tmp_path / f"b{suffix}")
        path.write_bytes(change(path.read_text()).encode(encoding))
        np.testing.assert_array_equal(open_volume(path).read(), GREY)


def test_a_vgi_is_read_by_what_is_on_disk(tmp_path):
    text = (
        "[representation]\nsize = 4 3 2\nbitsperelement = 16\n[file1]\nName = "
        "a.vol\nSize = 4 3 2\nDatatype = float\nBitsPerElement = 32"
    )
    (tmp_path / "a.vgi").write_text(text)
    (tmp_path / "a.vol").write_bytes(bytes(96))
    volume = open_volume(tmp_path / "a.vgi")
    assert (volume.shape, volume.data.dtype, volume.spacing) == ((2, 3, 4), np.float32, None)
    (tmp_path / "a.vol").write_bytes(bytes(48))
    with pytest.raises(InputError, match=r"has 48 bytes.*need 96"):
        open_volume(tmp_path / "a.vgi")


def test_dicom_spacing_comes_from_the_positions(tmp_path):
    dicom(tmp_path / "even", [0, 0.5, 1])
    assert open_volume(tmp_path / "even").spacing[0] == 0.5
    dicom(tmp_path / "even", [0, 1], series="1.2.4")
    dicom(tmp_path / "uneven", [0, 0.5, 1.5])
    for name, cause in (("even", "more than one DICOM series"), ("uneven", "positions are uneven")):
        with pytest.raises(InputError, match=cause):
            open_volume(tmp_path / name)


def monochrome1(folder, stored, bits=16, slopes=(1, 1, 1), intercept=0):
    folder.mkdir()
    for k, (plane, slope) in enumerate(zip(stored, slopes, strict=True)):
        file = pydicom.Dataset()
        file.set_pixel_data(plane, "MONOCHROME1", bits)
        file.SOPClassUID, file.InstanceNumber = pydicom.uid.CTImageStorage, k + 1
        file.RescaleSlope, file.RescaleIntercept = slope, intercept
        file.save_as(folder / f"{k}.dcm", enforce_file_format=True)
    return open_volume(folder)


RAMP = np.linspace(0, 4095, 90).astype("u2").reshape(3, 5, 6)
SIGNED = RAMP.astype("i2") - 2048


@pytest.mark.parametrize(
    ("stored", "tags", "expected"),
    [
        (65535 - RAMP, {}, RAMP),
        (4095 - RAMP, {"bits": 12}, RAMP),
        (~SIGNED, {"bits": 12}, SIGNED),
        (4095 - RAMP, {"bits": 12, "slopes": [2] * 3, "intercept": -1000}, 2 * RAMP.astype("f4") - 1000),
        (  # one grey value, stored under three slopes
            np.array([400, 200, 100], "u2").repeat(30).reshape(RAMP.shape),
            {"bits": 12, "slopes": [1, 2, 4]},
            np.full(RAMP.shape, 4095 - 400, "f4"),
        ),
    ],
)
def test_monochrome1_dicom_is_inverted(tmp_path, stored, tags, expected):
    volume = monochrome1(tmp_path / "scan", stored, **tags)
    assert not isinstance(volume.data, np.ndarray)
    np.testing.assert_array_equal(volume.read(), expected, strict=True)


def tiff_as(layout, folder, stored, **options):
    if layout == "stack":
        tifffile.imwrite(folder / "a.tif", stored, **options)
    for k, plane in enumerate(stored):
        if layout == "pages":
            tifffile.imwrite(folder / "a.tif", plane, append=True, **options)
        elif layout == "slices":
            tifffile.imwrite(folder / f"s{k}.tif", plane, **options)
    return open_volume(folder if layout == "slices" else folder / "a.tif")


@pytest.mark.parametrize("layout", ["stack", "pages", "slices"])
@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (65535 - RAMP, {"byteorder": ">"}, RAMP),
        (65535 - RAMP, {"compression": "zlib"}, RAMP),
        (4095 - RAMP, {"bitspersample": 12}, RAMP),
        (~SIGNED, {}, SIGNED),
        (-RAMP.astype("f4"), {}, RAMP.astype("f4")),
    ],
)
def test_min_is_white_tiff_is_inverted(tmp_path, layout, stored, options, expected):
    volume = tiff_as(layout, tmp_path, stored, photometric="miniswhite", **options)
    assert not isinstance(volume.data, np.ndarray)
    assert "inverted" in volume.sources["type"]
    np.testing.assert_array_equal(volume.read(), expected, strict=True)


@pytest.mark.parametrize("layout", ["stack", "pages", "slices"])
def test_a_bilevel_tiff_mask_reads_as_it_was_written(tmp_path, layout):
    volume = tiff_as(layout, tmp_path, RAMP > 3000)
    assert "inverted" not in volume.sources["type"]
    np.testing.assert_array_equal(volume.read(), RAMP > 3000, strict=True)


def test_a_tiff_with_no_photometric_tag_is_not_inverted(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, RAMP, photometric="minisblack", byteorder="<")
    tagged, untagged = (struct.pack("<HHI", code, 3, 1) for code in (262, 263))
    path.write_bytes(path.read_bytes().replace(tagged, untagged))
    np.testing.assert_array_equal(open_volume(path).read(), RAMP)


def test_info_says_that_values_were_inverted(run):
    monochrome1(Path("scan"), RAMP)
    assert "values inverted" in run("info", "scan")[1]


def projections(folder):
    folder.mkdir()
    (folder / "hand.xtekct").write_text("[XTekCT]")
    for k in range(3):
        tifffile.imwrite(folder / f"hand_{k:04}.tif", GREY[k])


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.rek", lambda path: rek(path, (65535, 65535, 16, 65535)), "claims 65535 x"),
        ("a.vgi", lambda path: vgi(path, VGI.replace("Size = 28", "Size = 2800000000")), "claims"),
        ("a.pcr", lambda path: path.write_text(PCR), "only a header.*a.vol"),
        (
            "a.nrrd",
            lambda path: (
                itk(path, True),
                path.write_bytes(path.read_bytes().replace(b"28 24 20", b"28 24 19")),
            ),
            "do not match",
        ),
        ("a.mha", lambda path: (itk(path, True), path.write_bytes(path.read_bytes()[:-999])), "do not match"),
        ("a.h5", lambda path: hdf5(path, other=GREY), "several volumes.*--dataset"),
        ("a.h5", lambda path: hdf5(path, theta=[0, 1]), "projections"),
        ("a.txrm", txm, r"projections.*\.txm"),
        ("folder", projections, r"projections.*\.vgi"),
        ("a_28x24x20_uint16.raw", GREY.tofile, "byte order is not known"),
        ("a.raw", GREY.tofile, "give --shape"),
    ],
)
def test_nothing_is_guessed(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(InputError, match=cause):
        open_volume(tmp_path / name).read()


def test_info_says_where_each_fact_came_from(run):
    vgi(Path("a"))
    assert "0.02 x 0.02 x 0.02 mm" in run("info", "a.vol")[1]
    hdf5(Path("b.h5"), other=GREY[:5])
    facts = json.loads(run("info", "b.h5", "--dataset", "/exchange/data", "--json")[1])
    assert (facts["shape"], facts["dtype"], facts["sources"]["voxel size"]) == (
        [20, 24, 28],
        "uint16",
        "element_size_um",
    )


def test_a_mask_that_is_tagged_to_show_inverted_is_taken_as_stored(tmp_path):
    mask = np.zeros((8, 8, 8), np.uint8)
    mask[2:4, 2:4, 2:4] = 255
    tifffile.imwrite(tmp_path / "mask.tif", mask, photometric="miniswhite")
    np.testing.assert_array_equal(open_mask(tmp_path / "mask.tif", Volume(mask)).read(), mask)
    np.testing.assert_array_equal(load_truth(open_volume(tmp_path / "mask.tif"), Volume(mask), 512), mask > 0)
