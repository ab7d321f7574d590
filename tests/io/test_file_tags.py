"""A file's own tags are obeyed, absurd or damaged files are refused, and a bug is not blamed on a file."""

import json
import struct
import zlib

import cloudpickle
import dask.array as da
import h5py
import imagecodecs
import nibabel
import nrrd
import numpy as np
import pydicom
import pytest
import SimpleITK as itk
import tifffile
import zarr
from compound_files import write_compound
from phantoms import BAR, PORE, RULES, X, Y, gaps, lies_in, projected, sized, sphere
from PIL import Image
from pydicom import uid
from test_formats import PCR, WRITERS

from flawlight import InputError, Volume, open_volume

GREY = np.random.default_rng(0).integers(0, 4096, (12, 9, 10), dtype=np.uint16)
BYTES = (GREY // 16).astype(np.uint8)


def dicom_file(plane, position, syntax=uid.ExplicitVRLittleEndian, encode=None, **tags):
    file = pydicom.Dataset()
    file.set_pixel_data(plane, "MONOCHROME2", 16)
    file.update({"SOPClassUID": uid.CTImageStorage, "SeriesInstanceUID": "1.2.3", "PixelSpacing": [0.02] * 2})
    file.update({"ImagePositionPatient": [0, 0, position], **tags})
    file.file_meta.TransferSyntaxUID = syntax
    if encode:
        frames = plane.reshape(-1, *plane.shape[-2:])
        file.PixelData = pydicom.encaps.encapsulate([bytes(encode(one)) for one in frames], has_bot=False)
        file["PixelData"].VR = "OB"
    return file


def write_series(folder, grey, positions=None, **options):
    for k, plane in enumerate(grey):
        position = round(0.02 * k, 6) if positions is None else positions[k]
        file = dicom_file(plane, position, InstanceNumber=k + 1, **options)
        file.save_as(folder / f"{k + 1:03}.dcm", enforce_file_format=True)


@pytest.mark.parametrize("grey", [GREY, GREY.astype("i2") - 2000], ids=["unsigned", "signed"])
@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGLSLossless, lambda plane: imagecodecs.jpegls_encode(plane.view("u2"))),
        (uid.JPEGLosslessSV1, lambda plane: imagecodecs.ljpeg_encode(plane.view("u2"))),
        (uid.JPEG2000Lossless, lambda plane: imagecodecs.jpeg2k_encode(plane, codecformat="j2k")),
        (uid.DeflatedExplicitVRLittleEndian, None),
    ],
)
def test_compressed_dicom_gives_its_voxels(tmp_path, syntax, encode, grey):
    write_series(tmp_path, grey, syntax=syntax, encode=encode)
    np.testing.assert_array_equal(open_volume(tmp_path).read(), grey, strict=True)


@pytest.mark.parametrize("compressor", ["JPEG", "JPEG2000"])
def test_dicom_frames_that_itk_compressed_give_their_voxels(tmp_path, compressor):
    grey = np.tile(GREY, (1, 8, 8))
    itk.WriteImage(itk.GetImageFromArray(grey), tmp_path / "a.dcm", True, compressor=compressor)
    assert pydicom.dcmread(tmp_path / "a.dcm").file_meta.TransferSyntaxUID.is_compressed
    np.testing.assert_array_equal(open_volume(tmp_path / "a.dcm").read(), grey)


def test_a_file_of_many_frames_is_parsed_a_fixed_number_of_times(tmp_path, monkeypatch):
    grey = np.tile(GREY, (20, 1, 1))
    file = dicom_file(
        grey, 0, uid.JPEGLSLossless, imagecodecs.jpegls_encode, PerFrameFunctionalGroupsSequence=[]
    )
    for k in range(len(grey)):
        position, group = pydicom.Dataset(), pydicom.Dataset()
        position.ImagePositionPatient, group.PlanePositionSequence = [0, 0, -k / 2], [position]
        file.PerFrameFunctionalGroupsSequence.append(group)
    file["PerFrameFunctionalGroupsSequence"].is_undefined_length = True
    file.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    parsed, read = [], pydicom.filereader.read_sequence_item
    monkeypatch.setattr(
        pydicom.filereader, "read_sequence_item", lambda *given: parsed.append(1) or read(*given)
    )
    np.testing.assert_array_equal(open_volume(tmp_path / "a.dcm").read(), grey[::-1])
    assert len(grey) <= len(parsed) < 10 * len(grey)


def test_a_localizer_is_left_out_and_an_odd_slice_is_the_one_named(tmp_path):
    write_series(tmp_path, GREY)
    scout = dicom_file(
        GREY[0, :5], 0, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], SeriesInstanceUID="1.9"
    )
    scout.save_as(tmp_path / "000.dcm", enforce_file_format=True)
    np.testing.assert_array_equal(open_volume(tmp_path).read(), GREY)
    dicom_file(GREY[0, :5], 0).save_as(tmp_path / "000.dcm", enforce_file_format=True)
    with pytest.raises(InputError, match=r"000\.dcm: its size or type differs"):
        open_volume(tmp_path)


@pytest.mark.parametrize("step", [0.0125, 0.004, -0.004])
def test_rounded_positions_are_read_with_a_voxel_size_but_a_missing_slice_is_not(tmp_path, step):
    write_series(tmp_path, GREY, [round(step * k, 2) for k in range(len(GREY))])
    with pytest.raises(InputError, match="only rounded, give --voxel-size"):
        open_volume(tmp_path)
    np.testing.assert_array_equal(open_volume(tmp_path, abs(step)).read(), GREY[:: int(np.sign(step))])
    (tmp_path / "005.dcm").unlink()
    with pytest.raises(InputError, match="missing or doubled"):
        open_volume(tmp_path, abs(step))


@pytest.fixture(scope="module")
def pore():
    return projected(BAR * (1 - PORE)).round()


CORNERS = np.hypot(Y - 39.5, X - 39.5) > 39.5


@pytest.mark.parametrize("filler", [np.nan, np.finfo("f4").min, np.inf, "dicom", "tiff", "hdf5"])
def test_corners_with_no_data_change_nothing(tmp_path, detector, pore, filler):
    padded = np.where(CORNERS, 65535, pore).astype("u2")
    if filler == "dicom":
        write_series(tmp_path, padded, **{"PixelPaddingValue": 65535})
        scan = tmp_path
    elif filler == "tiff":
        tifffile.imwrite(tmp_path / "a.tif", padded, extratags=[(42113, "s", 0, "65535", False)])
        scan = open_volume(tmp_path / "a.tif", 0.02)
    elif filler == "hdf5":
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file.create_dataset("data", data=padded).attrs["_FillValue"] = [65535]
        scan = open_volume(tmp_path / "a.h5", 0.02)
    else:
        scan = sized(np.where(CORNERS, filler, pore).astype("f4"))
    result = detector.inspect(scan, rules=RULES)
    assert (result.verdict, result.defects["kind"].to_list()) == ("reject", ["pore"])
    assert not gaps(result, "no data")


def test_nan_within_the_part_is_a_gap_and_the_part_is_not_accepted(detector):
    result = detector.inspect(sized(np.where(sphere(40, 30, 45, 8), np.nan, projected(BAR))), rules=RULES)
    assert (result.verdict, len(result.defects)) == ("review", 0)
    assert lies_in((40, 30, 45), gaps(result, "no data")[0])
    with pytest.raises(InputError, match="holds no data"):
        detector.inspect(np.full((8, 8, 8), np.nan))


@pytest.mark.parametrize("cuts", [[11], [6], [1, 7], [5, 10]])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_tiff_that_was_appended_to_keeps_every_slice(tmp_path, cuts, compression):
    for slab in np.split(GREY, cuts):
        tifffile.imwrite(tmp_path / "a.tif", slab.squeeze(), append=True, compression=compression)
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((4, 4, 3), "u1"), append=True)  # a thumbnail
    np.testing.assert_array_equal(open_volume(tmp_path / "a.tif").read(), GREY)


def test_two_scans_in_one_tiff_are_refused(tmp_path):
    for grey in (GREY, GREY[:, :5]):
        tifffile.imwrite(tmp_path / "a.tif", grey, append=True)
    with tifffile.TiffWriter(tmp_path / "b.ome.tif") as file:
        for _ in range(2):
            file.write(GREY, metadata={"axes": "ZYX"})
    for name in ("a.tif", "b.ome.tif"):
        with pytest.raises(InputError, match="2 separate images"):
            open_volume(tmp_path / name)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_tiff_that_names_its_axes_is_read_by_them(tmp_path, compression):
    tifffile.imwrite(tmp_path / "a.tif", GREY.T, metadata={"axes": "XYZ"}, compression=compression)
    np.testing.assert_array_equal(open_volume(tmp_path / "a.tif").read(), GREY)


@pytest.mark.parametrize("axes", ["xyz", "txyzc", "yzxc"])
@pytest.mark.parametrize("way", ["axistags", "labels"])
def test_hdf5_axes_are_read_by_their_names(tmp_path, axes, way):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        stored = GREY[None, ..., None].transpose(["tzyxc".index(name) for name in dict.fromkeys(axes + "tc")])
        item = file.create_dataset("data", data=stored.reshape(stored.shape[: len(axes)]))
        if way == "axistags":
            item.attrs["axistags"] = json.dumps({"axes": [{"key": name} for name in axes]})
        for dimension, name in zip(item.dims, axes * (way == "labels"), strict=False):
            dimension.label = name
    np.testing.assert_array_equal(open_volume(tmp_path / "a.h5").read(), GREY)


@pytest.mark.parametrize("link", ["hard", "soft", "external", "external group"])
def test_nexus_links_are_followed(tmp_path, link):
    with h5py.File(tmp_path / "voxels.h5", "w") as other, h5py.File(tmp_path / "a.nxs", "w") as file:
        stored = (other if "external" in link else file).create_dataset("a/voxels", data=GREY.T)
        file["a/mask"] = GREY > 9
        data = (other if link == "external group" else file).create_group("entry/data")
        data.attrs.update(signal="volume", axes=["x", "y", "z"])
        for name, side in zip("zyx", GREY.shape, strict=True):
            data.create_dataset(name, data=100 - 20.0 * np.arange(side)).attrs["units"] = "um"
        links = {"soft": h5py.SoftLink("/a/voxels"), "external": h5py.ExternalLink("voxels.h5", "/a/voxels")}
        data["volume"] = links.get(link, stored)
        if link == "external group":
            file["entry"] = h5py.ExternalLink("voxels.h5", "/entry")
    volume = open_volume(tmp_path / "a.nxs")
    np.testing.assert_array_equal(volume.read(), GREY)
    np.testing.assert_allclose(volume.placement.position((1, 2, 3)), (0.08, 0.06, 0.04))
    if link == "external":
        del volume
        (tmp_path / "voxels.h5").rename(tmp_path / "moved.h5")
        with pytest.raises(InputError, match=r"links to voxels\.h5, which is missing"):
            open_volume(tmp_path / "a.nxs")


def test_a_negative_ome_zarr_scale_is_a_mirrored_axis(tmp_path):
    moves = [{"type": "scale", "scale": [-50, 20, 20]}, {"type": "translation", "translation": [500, 0, 0]}]
    axes = [{"name": name, "unit": "micrometer"} for name in "zyx"]
    image = {"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": moves}]}
    zarr.create_group(tmp_path / "a.zarr", attributes={"multiscales": [image]}).create_array("0", data=GREY)
    volume = open_volume(tmp_path / "a.zarr")
    assert volume.spacing == (0.05, 0.02, 0.02)
    np.testing.assert_allclose(volume.placement.position((2, 1, 0)), (0.4, 0.02, 0))


def test_units_are_obeyed_and_a_voxel_size_that_was_never_set_is_unknown(tmp_path):
    picture = itk.GetImageFromArray(GREY)
    itk.WriteImage(picture, tmp_path / "unset.nii")
    picture.SetSpacing((10, 20, 50))
    itk.WriteImage(picture, path := tmp_path / "a.mhd")
    path.write_text(path.read_text().replace("ElementSpacing", "DistanceUnits = um\nElementSpacing"))
    units = ["um", "mm", "cm"]
    nrrd.write(str(tmp_path / "b.nrrd"), GREY.T, {"spacings": [10, 0.02, 0.005], "units": units})
    header = {"space dimension": 3, "space directions": np.diag([10, 0.02, 0.005]), "space units": units}
    nrrd.write(str(tmp_path / "c.nrrd"), GREY.T, header)
    file = nibabel.Nifti1Image(GREY.T, np.diag([10, 20, 50, 1]))
    file.header.set_xyzt_units("micron")
    nibabel.save(file, tmp_path / "d.nii")
    for name in ("a.mhd", "b.nrrd", "c.nrrd", "d.nii"):
        assert open_volume(tmp_path / name).spacing == (0.05, 0.02, 0.01), name
    assert open_volume(tmp_path / "unset.nii").spacing is None


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", ">u2", "i4", "u4", "i8", "u8", "f4", ">f8"])
def test_every_nrrd_type_is_read(tmp_path, dtype):
    nrrd.write(str(tmp_path / "a.nrrd"), GREY.T.astype(dtype))
    expected = GREY.astype(np.dtype(dtype).newbyteorder("="))
    np.testing.assert_array_equal(open_volume(tmp_path / "a.nrrd").read(), expected, strict=True)


def test_eight_bit_vendor_files_are_read(tmp_path):
    grey = np.resize(BYTES, (20, 24, 28))
    (tmp_path / "a.pcr").write_text(PCR.replace("Format=5", "Format=1"))
    grey.tofile(tmp_path / "a.vol")
    numbers = {"ImageWidth": 28, "ImageHeight": 24, "NoOfImages": 20, "DataType": 3}
    info = {name: struct.pack("<I", value) for name, value in numbers.items()}
    planes = {f"Image{k}": one.tobytes() for k, one in enumerate(grey, 1)}
    write_compound(tmp_path / "a.txm", {"ImageInfo": info, "ImageData1": planes})
    for name in ("a.pcr", "a.txm"):
        np.testing.assert_array_equal(open_volume(tmp_path / name).read(), grey, strict=True)


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_jpeg_slices_are_read_unless_they_are_previews_of_better_ones(tmp_path, mode):
    for k, plane in enumerate(BYTES):
        Image.fromarray(plane).convert(mode).save(tmp_path / f"s{k}.JPG", quality=100)
    np.testing.assert_allclose(open_volume(tmp_path).read().astype(int), BYTES, atol=2)  # JPEG's rounding
    write_series(tmp_path, GREY)
    np.testing.assert_array_equal(open_volume(tmp_path).read(), GREY)
    for k, plane in enumerate(GREY[::-1]):
        tifffile.imwrite(tmp_path / f"s{k}.tif", plane)
    np.testing.assert_array_equal(open_volume(tmp_path).read(), GREY[::-1])


@pytest.mark.parametrize("suffix", ["png", "bmp"])
@pytest.mark.parametrize(
    ("palette", "values"),
    [([0, 0, 0, 128, 0, 0, 0, 128, 0], [0, 1, 2]), ([9] * 3 + [5] * 3 + [200] * 3, [9, 5, 200])],
)
def test_indexed_slices_give_their_labels_or_their_greys(tmp_path, suffix, palette, values):
    labels = BYTES % 3 * (np.arange(12) > 0)[:, None, None]
    for k, plane in enumerate(labels):
        picture = Image.fromarray(plane)
        picture.putpalette(palette)
        picture.save(tmp_path / f"s{k}.{suffix}")
    np.testing.assert_array_equal(open_volume(tmp_path).read(), np.array(values)[labels])


def claim_png(path, side):
    content = bytearray(imagecodecs.png_encode(BYTES[0]))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)


def claim_tiff(path, side):
    tifffile.imwrite(path, BYTES[0], metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages.first.tags[tag].overwrite(side)


@pytest.mark.parametrize(("suffix", "claim"), [("png", claim_png), ("tif", claim_tiff)])
@pytest.mark.parametrize("odd", [0, 2])
def test_a_slice_that_claims_an_absurd_size_is_refused_before_it_is_decoded(tmp_path, suffix, claim, odd):
    for k, plane in enumerate(BYTES):
        Image.fromarray(plane).save(tmp_path / f"s{k}.{suffix}")
    claim(tmp_path / f"s{odd}.{suffix}", 200_000)
    with pytest.raises(InputError, match=f"s{odd}.{suffix}: claims 200000 x 200000"):
        open_volume(tmp_path).read()


def test_every_format_can_be_sent_to_a_worker_and_is_not_called_damaged(tmp_path):
    for name, write in WRITERS.items():
        write(tmp_path / name)
        volume = open_volume(tmp_path / name)
        expected = volume.read()
        np.testing.assert_array_equal(np.asarray(cloudpickle.loads(cloudpickle.dumps(volume.data))), expected)


@pytest.mark.parametrize("name", WRITERS)
def test_a_damaged_file_is_read_or_refused_and_never_a_crash(tmp_path, name):
    WRITERS[name](tmp_path / name)
    path = min(tmp_path.glob("dicom/*"), default=tmp_path / name)
    content, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for trial in range(30):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(0, min(len(content), 600), 3)] = rng.integers(0, 256, 3)
        path.write_bytes(damaged[: rng.integers(len(content)) if trial % 3 == 0 else None].tobytes())
        try:
            open_volume(tmp_path / name).read()
        except InputError:
            refused += 1
    assert refused >= 5


@pytest.mark.parametrize("fault", [TypeError, ValueError, KeyError, AttributeError, RuntimeError])
def test_a_fault_of_the_program_is_not_blamed_on_the_file(tmp_path, monkeypatch, detector, fault):
    def broken(*_):
        raise fault("a mistake")

    with pytest.raises(fault, match="a mistake") as caught:
        detector.inspect(Volume(da.from_array(GREY).map_blocks(broken, meta=GREY[:0, :0, :0])))
    assert not isinstance(caught.value, InputError)
    nrrd.write(str(tmp_path / "a.nrrd"), GREY.T)
    monkeypatch.setattr("flawlight.io.scans.medical.streamed", broken)
    with pytest.raises(fault, match="a mistake") as caught:
        open_volume(tmp_path / "a.nrrd")
    assert not isinstance(caught.value, InputError)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_tiff_is_turned_by_its_orientation_tag_as_pillow_turns_it(tmp_path, orientation):
    tag, expected = [(274, "H", 1, orientation, False)], []
    (tmp_path / "slices").mkdir()
    for k, plane in enumerate(BYTES):
        tifffile.imwrite(path := tmp_path / f"slices/{k}.tif", plane, extratags=tag, compression="zlib")
        with Image.open(path) as picture:
            expected.append(np.asarray(picture))
    tifffile.imwrite(tmp_path / "a.tif", BYTES, extratags=tag)
    for name in ("slices", "a.tif"):
        np.testing.assert_array_equal(open_volume(tmp_path / name).read(), expected)


def test_dicom_whose_positions_were_never_set_goes_by_its_numbers(tmp_path):
    (tmp_path / "series").mkdir()
    write_series(tmp_path / "series", GREY, [0] * len(GREY))
    np.testing.assert_array_equal(open_volume(tmp_path / "series").read(), GREY)
    with pytest.raises(InputError, match="such as series, name that one"):
        open_volume(tmp_path)
    with pytest.raises(InputError, match="check the units"):
        open_volume(tmp_path / "series", "20m,20um,20um")
