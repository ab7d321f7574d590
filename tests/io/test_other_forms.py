"""Less usual forms of scan files, absurd rules files, and the unit of a zone's mesh."""

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as itk
import zarr
from drawing_files import binary_stl, cuboid
from pydicom import uid
from test_file_tags import GREY, dicom_file

from flawlight import InputError, open_volume
from flawlight.io.meshes.files import read_mesh
from flawlight.volumes.nominal.design import Design
from flawlight.volumes.nominal.shape import Nominal
from flawlight.volumes.verdicts.rules import read_rules
from flawlight.volumes.verdicts.zones import zone_unit


@pytest.mark.parametrize("suffix", [".dcm", ""])
@pytest.mark.parametrize(("is_implicit", "has_meta"), [(True, False), (False, False), (True, True)])
def test_dicom_needs_no_preamble(tmp_path, suffix, is_implicit, has_meta):
    for index, plane in enumerate(GREY[:4]):
        file = dicom_file(plane, index / 2, uid.ImplicitVRLittleEndian)
        if not has_meta:
            del file.file_meta
        pydicom.dcmwrite(tmp_path / f"IM{index}{suffix}", file, implicit_vr=is_implicit, little_endian=True)
    volume = open_volume(tmp_path)
    assert np.array_equal(np.asarray(volume.data), GREY[:4])
    assert volume.spacing == (0.5, 0.02, 0.02)
    (tmp_path / "IM4.dcm").write_bytes(b"not a slice")
    with pytest.raises(InputError, match=r"IM4\.dcm.*damaged"):
        open_volume(tmp_path)


@pytest.mark.parametrize("name", ["a.hdr", "a.img", "a.hdr.gz", "a.img.gz"])
def test_nifti_may_be_a_pair_of_files(tmp_path, name):
    image = itk.GetImageFromArray(GREY)
    image.SetSpacing((0.25, 0.5, 1))
    itk.WriteImage(image, tmp_path / name.replace("hdr", "img"))
    volume = open_volume(tmp_path / name)
    assert np.array_equal(np.asarray(volume.data), GREY)
    assert volume.spacing == (1, 0.5, 0.25)


def test_analyze_is_told_from_nifti(tmp_path):
    nibabel.AnalyzeImage(GREY.astype("i2"), np.eye(4)).to_filename(tmp_path / "a.img")
    with pytest.raises(InputError, match="Analyze format"):
        open_volume(tmp_path / "a.hdr")


def ome_zarr(path, names):
    axes = [{"name": name, "type": "space", "unit": "millimeter"} for name in names]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [3, 2, 1]}]}
    attributes = {"multiscales": [{"axes": axes, "datasets": [level]}]}
    zarr.create_group(path, zarr_format=2, attributes=attributes).create_array("0", data=GREY)
    return path


def test_zarr_axes_may_be_depth_height_and_width(tmp_path):
    volume = open_volume(ome_zarr(tmp_path / "a", ["Width", "Height", "Depth"]))
    assert np.array_equal(np.asarray(volume.data), GREY.T)
    assert volume.spacing == (1, 2, 3)
    with pytest.raises(InputError, match="does not say which way its axes run: i, j, k"):
        open_volume(ome_zarr(tmp_path / "b", "ijk"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("forbidden = " + "[" * 5000 + "]" * 5000, "nested"),
        ("zones = " + "{a = " * 5000 + "1" + "}" * 5000, "nested"),
        ("a." * 20_000 + "a = 1", "nested"),
        ("[" + "'a' . \"b\"." * 5000 + "a]", "nested"),
        ("max_count = " + "9" * 5000, "not valid TOML"),
        ("max_count = 1\n" + "#" * 300_000, "too large"),
    ],
    ids=["lists", "tables", "keys", "quoted keys", "digits", "size"],
)
def test_an_absurd_rules_file_is_refused(tmp_path, text, cause):
    (tmp_path / "rules.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_rules(tmp_path / "rules.toml")


@pytest.mark.parametrize(
    ("drawn_in", "zone_in"), [(1, 1), (25.4, 25.4), (1000, 1000), (25.4, 1), (10, 1), (1000, 1), (0.001, 1)]
)
@pytest.mark.parametrize("ends", [[(-1, -1, -1), (5, 7, 3)], [(-1, -1, 6), (5, 7, 11)]])
def test_a_zone_is_in_the_drawings_unit_or_else_in_millimetres(tmp_path, drawn_in, zone_in, ends):
    (tmp_path / "part.stl").write_bytes(binary_stl(cuboid(high=np.divide((4, 6, 10), drawn_in))))
    (tmp_path / "zone.stl").write_bytes(binary_stl(cuboid(*np.divide(ends, zone_in))))
    design = Design(Nominal.read(tmp_path / "part.stl"), drawn_in, (), 0)
    assert zone_unit(read_mesh(tmp_path / "zone.stl")[0], design, 0.05) == zone_in


def test_a_zone_that_could_be_in_either_unit_is_not_guessed_at(tmp_path):
    (tmp_path / "part.stl").write_bytes(binary_stl(cuboid((-1, -1, -1), (1, 1, 1))))
    (tmp_path / "zone.stl").write_bytes(binary_stl(cuboid((0, -20, -20), (20, 20, 20))))
    design = Design(Nominal.read(tmp_path / "part.stl"), 25.4, (), 0)
    assert zone_unit(read_mesh(tmp_path / "zone.stl")[0], design, 0.05) is None
