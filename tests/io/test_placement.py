"""Scans, masks, tables and exports lie where ITK puts them, however a file turns or mirrors its axes."""

import itertools
import json

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as itk
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from phantoms import ball, scanned
from scipy.spatial.transform import Rotation

from flawlight import InputError, Volume, VolumeDetector, open_volume
from flawlight.io.scans.opening import open_mask
from flawlight.results.evaluate import evaluate

SHAPE, CENTRE = (20, 24, 28), (7, 9, 19)
PORE = ball(SHAPE, CENTRE, 3)
GREY = scanned(~PORE)
ORIENTATIONS = [
    "".join(letters)
    for order in itertools.permutations(("LR", "PA", "SI"))
    for letters in itertools.product(*order)
]
FORMATS = ("nrrd", "nhdr", "mha", "mhd", "nii", "nii.gz", "dicom")


@pytest.fixture(scope="module")
def detector():
    return VolumeDetector(detector="contrast").fit(GREY)


def image(values, spacing=(0.02, 0.025, 0.03), origin=(-3, 2, 7.5), direction=None):
    result = itk.GetImageFromArray(values.astype("u2"))
    result.SetSpacing(spacing)
    result.SetOrigin(origin)
    result.SetDirection(np.ravel(np.eye(3) if direction is None else direction).tolist())
    return result


def write(picture, path):
    """Write an image with ITK, and return the path and the image as ITK reads it back."""
    if path.suffix != ".dicom":
        itk.WriteImage(picture, path, path.suffix == ".mha")
        return path, itk.ReadImage(path)
    path.mkdir(exist_ok=True)
    writer, axes = itk.ImageFileWriter(), np.reshape(picture.GetDirection(), (3, 3)).T
    writer.KeepOriginalImageUIDOn()
    for k in range(picture.GetDepth()):
        plane, position = picture[:, :, k : k + 1], picture.TransformIndexToPhysicalPoint((0, 0, k))
        tags = {
            "0008|0060": ["CT"],
            "0020|000e": ["1.2.3"],
            "0020|0032": position,
            "0020|0037": axes[:2].ravel(),
        }
        plane = itk.Extract(plane, (*plane.GetSize()[:2], 0), directionCollapseToStrategy=1)
        for tag, values in tags.items():
            plane.SetMetaData(tag, "\\".join(one if isinstance(one, str) else f"{one:.9g}" for one in values))
        writer.SetFileName(path / f"{k}.dcm")
        writer.Execute(plane)
    return path, itk.ReadImage(itk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)))


def on_grid(picture, like):
    return itk.GetArrayFromImage(itk.Resample(picture, like, interpolator=itk.sitkNearestNeighbor))


def place(result):
    return result.defects.select("x", "y", "z").row(0)


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_orientation_and_format_is_placed_as_itk_places_it(tmp_path, suffix):
    rng = np.random.default_rng(FORMATS.index(suffix))
    values = rng.integers(0, 9999, (3, 4, 5))
    for name in ORIENTATIONS:
        upright = image(
            values, rng.uniform(0.01, 0.1, 3).round(4).tolist(), rng.uniform(-9, 9, 3).round(3).tolist()
        )
        path, theirs = write(itk.DICOMOrient(upright, name), tmp_path / f"{name}.{suffix}")
        scan = open_volume(path)
        np.testing.assert_array_equal(scan.read(), itk.GetArrayFromImage(theirs))
        far = theirs.TransformIndexToPhysicalPoint([side - 1 for side in theirs.GetSize()])
        np.testing.assert_allclose(scan.placement.position(np.subtract(scan.shape, 1))[::-1], far, atol=1e-5)
        other = itk.DICOMOrient(upright, str(rng.choice(ORIENTATIONS)))
        mask, _ = write(other, tmp_path / f"{name}-mask.{rng.choice(FORMATS)}")
        np.testing.assert_array_equal(open_mask(mask, scan).read(), scan.read())


@pytest.mark.parametrize("index", range(48))
def test_the_table_the_zone_and_the_export_agree_with_itk(tmp_path, detector, index):
    """Each orientation is tried in one format, since the test above shows that the formats read alike."""
    upright, rng = image(GREY), np.random.default_rng(index)
    suffix = FORMATS[index % len(FORMATS)]
    path, theirs = write(itk.DICOMOrient(upright, ORIENTATIONS[index]), tmp_path / f"scan.{suffix}")
    zone = itk.DICOMOrient(image(ball(SHAPE, CENTRE, 5)), str(rng.choice(ORIENTATIONS)))
    x, y, z = upright.TransformIndexToPhysicalPoint(CENTRE[::-1])
    around = {"x": [f"{x - 0.1} mm", f"{x + 0.1} mm"], "z": [f"{z - 0.1} mm", f"{z + 0.1} mm"]}
    zones = {
        "drawn": {"mask": str(write(zone, tmp_path / "zone.nrrd")[0])},
        "around": {"box": around},
        "beside": {"box": {"y": [f"{y + 0.2} mm", f"{y + 0.4} mm"]}},
    }
    rules = {"zones": {name: where | {"max_diameter": "0.1 mm"} for name, where in zones.items()}}
    result = detector.inspect(path, rules=rules, roi="1:,2:,3:" if index % 2 else None)
    np.testing.assert_allclose(place(result), (x, y, z), atol=0.005)  # a quarter of a voxel
    assert (result.verdict, result.defects["zones"].to_list()) == ("reject", ["drawn; around"])
    extents = result.defects.select("extent_x", "extent_y", "extent_z").row(0)
    assert extents[0] < extents[1] < extents[2]  # as the voxel's sides are
    if index % 5:  # a report takes a second
        return
    result.save(tmp_path / "out", export=["nrrd", "tiff"])
    labels = on_grid(itk.ReadImage(tmp_path / "out/labels.nrrd"), theirs)
    truth = on_grid(image(PORE), theirs) > 0
    np.testing.assert_allclose(np.argwhere(labels).mean(axis=0), np.argwhere(truth).mean(axis=0), atol=0.25)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out/labels.tif"), labels)
    np.testing.assert_array_equal(
        open_mask(tmp_path / "out/labels.ome.zarr", open_volume(path)).read(), labels
    )
    mask, _ = write(image(PORE), tmp_path / "truth.nii.gz")
    assert evaluate(tmp_path / "out", open_volume(mask), 1)["defects"]["f1"] == 1


def test_an_oblique_scan_has_its_table_zones_and_export_in_space(tmp_path, detector):
    turn = Rotation.from_euler("xz", [20, 35], degrees=True).as_matrix()
    path, theirs = write(image(GREY, direction=turn), tmp_path / "scan.mha")
    x, y, z = theirs.TransformIndexToPhysicalPoint(CENTRE[::-1])
    boxes = {"around": (x - 0.03, x + 0.03), "beside": (x - 0.3, x - 0.15)}
    zones = {
        name: {"box": {"x": [f"{end} mm" for end in ends]}, "max_count": 0} for name, ends in boxes.items()
    }
    result = detector.inspect(path, rules={"zones": zones})
    np.testing.assert_allclose(place(result), (x, y, z), atol=0.005)
    assert result.defects["zones"].to_list() == ["around"]
    result.save(tmp_path / "out", export="nrrd")
    np.testing.assert_array_equal(on_grid(itk.ReadImage(tmp_path / "out/labels.nrrd"), theirs), result.labels)


@pytest.mark.parametrize(("spacing", "given"), [(20, None), (1, "20um"), (0.5, "20um")])
def test_an_export_lies_on_a_scan_whose_numbers_are_not_millimetres(tmp_path, detector, spacing, given):
    header = {
        "space": "LPS",
        "space directions": np.diag([spacing, -spacing, spacing]),
        "space origin": [4, 5, 6],
    }
    nrrd.write(
        str(path := tmp_path / "scan.nrrd"), GREY.T, header | ({} if given else {"space units": ["um"] * 3})
    )
    result = detector.inspect(open_volume(path, given))
    assert result.summary["spacing"] == [0.02] * 3
    result.save(tmp_path / "out", export="nrrd")
    labels = itk.ReadImage(tmp_path / "out/labels.nrrd")
    np.testing.assert_array_equal(on_grid(labels, itk.ReadImage(path)), result.labels)
    assert (
        evaluate(tmp_path / "out", open_volume(write(labels, tmp_path / "a.mha")[0]), 1)["defects"]["f1"] == 1
    )


@given(st.tuples(*[st.integers(-3, 6)] * 3), st.sampled_from([0.4, 1, 3]))
def test_a_cropped_or_coarser_mask_is_resampled_as_itk_does(tmp_path_factory, start, scale):
    folder, scan = tmp_path_factory.mktemp("masks"), image(GREY)
    values = np.random.default_rng(0).integers(1, 9, (9, 10, 11))
    origin = scan.TransformContinuousIndexToPhysicalPoint([one + 0.05 for one in start])
    mask = image(values, np.multiply(scan.GetSpacing(), scale).tolist(), origin)
    ours = open_mask(write(mask, folder / "mask.nrrd")[0], open_volume(write(scan, folder / "scan.nrrd")[0]))
    np.testing.assert_array_equal(ours.read(), on_grid(mask, scan))


def test_a_mask_with_no_placement_is_taken_voxel_for_voxel(tmp_path):
    scan = open_volume(write(image(GREY, direction=np.diag([1, -1, 1])), tmp_path / "scan.nrrd")[0])
    tifffile.imwrite(tmp_path / "a.tif", PORE)
    write(image(PORE, origin=(0, 0, 0)), tmp_path / "b.mha")
    nibabel.save(nibabel.Nifti1Image(PORE.T.astype("u1"), np.eye(4)), tmp_path / "c.nii")
    for mask in (PORE, *(tmp_path / name for name in ("a.tif", "b.mha", "c.nii"))):
        np.testing.assert_array_equal(open_mask(mask, scan).read(), PORE)


def test_a_turned_mask_is_placed_on_a_scan_that_has_only_a_voxel_size(tmp_path):
    mask = itk.DICOMOrient(image(PORE, origin=(0, 0, 0)), "LAS")
    scan = Volume(GREY, (0.03, 0.025, 0.02))
    np.testing.assert_array_equal(open_mask(write(mask, tmp_path / "a.nii.gz")[0], scan).read(), PORE)


@pytest.mark.parametrize(
    ("origin", "cause"), [((50, 0, 0), "outside .*another scan's"), ((0, 0, 0), "no origin.*voxel for voxel")]
)
def test_a_mask_that_does_not_lie_on_its_scan_is_refused(tmp_path, origin, cause):
    scan = open_volume(write(image(GREY, origin=(0.1, 0, 0)), tmp_path / "scan.nrrd")[0])
    with pytest.raises(InputError, match=cause):
        open_mask(write(image(PORE, origin=origin), tmp_path / "mask.nrrd")[0], scan)


@pytest.mark.parametrize(("qform", "sform"), [(0, 0), (1, 0), (0, 2), (1, 1), (1, 2)])
def test_a_nifti_takes_the_form_that_itk_takes(tmp_path, qform, sform):
    file = nibabel.Nifti1Image(GREY.T, None)
    file.set_qform(nibabel.affines.from_matvec(0.02 * np.eye(3), [1, 2, 3]), qform)
    file.set_sform(nibabel.affines.from_matvec(np.diag([0.02, -0.02, 0.02]), [7, 8, 9]), sform)
    nibabel.save(file, tmp_path / "a.nii")
    far = itk.ReadImage(tmp_path / "a.nii").TransformIndexToPhysicalPoint((5, 6, 7))
    np.testing.assert_allclose(
        open_volume(tmp_path / "a.nii").placement.position((7, 6, 5))[::-1], far, atol=1e-6
    )


def test_a_ras_nrrd_lies_where_itk_puts_it_and_info_says_so(run):
    header = {
        "space": "right-anterior-superior",
        "space directions": np.eye(3) / 2,
        "space origin": [1, 2, 3],
    }
    nrrd.write("a.nrrd", GREY.T, header)
    facts, theirs = json.loads(run("info", "a.nrrd", "--json")[1]), itk.ReadImage("a.nrrd")
    assert tuple(facts["origin"][::-1]) == theirs.GetOrigin()
    assert tuple(np.ravel(facts["direction"])[::-1]) == theirs.GetDirection()
    assert "(1, 0, 0) (0, -1, 0) (0, 0, -1)" in run("info", "a.nrrd")[1]


@pytest.mark.parametrize("spacing", [None, 0.02])
def test_a_mirrored_mask_that_was_drawn_on_a_tiff_is_placed_or_refused(tmp_path, spacing):
    tifffile.imwrite(tmp_path / "scan.tif", GREY)
    scan, drawn = open_volume(tmp_path / "scan.tif", spacing), image(PORE, (1, 1, 1), (0, 0, 0))
    mask, _ = write(itk.DICOMOrient(drawn, "RAS"), tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(open_mask(mask, scan).read(), PORE)
    with pytest.raises(InputError, match="turns or mirrors it"):
        open_mask(write(itk.DICOMOrient(image(PORE), "RAS"), tmp_path / "b.nii.gz")[0], scan)


@pytest.mark.parametrize(("reach", "is_blind"), [(12, False), (24, True)])
def test_a_drawn_zone_that_goes_on_beyond_the_scan_is_not_accepted(tmp_path, detector, reach, is_blind):
    zone = np.zeros(SHAPE, bool)
    zone[4:16, 4:20, 3:reach] = True
    zones = {"bore": {"mask": str(write(image(zone), tmp_path / "zone.nrrd")[0]), "max_diameter": "0.2 mm"}}
    result = detector.inspect(write(image(GREY)[:14], tmp_path / "scan.nrrd")[0], rules={"zones": zones})
    assert ("goes on beyond the scan" in str(result.summary["rules"])) == is_blind


@pytest.mark.parametrize("spacing", [None, (0.02,) * 3])
def test_a_box_of_a_scan_with_no_header_is_scored_against_whole_or_cropped_truth(tmp_path, detector, spacing):
    detector.inspect(Volume(GREY, spacing), roi="2:,3:,9:").save(tmp_path / "out")
    for truth in (Volume(PORE), Volume(PORE[2:, 3:, 9:]), open_volume(tmp_path / "out/labels.ome.zarr")):
        assert evaluate(tmp_path / "out", truth, 1)["defects"]["f1"] == 1
