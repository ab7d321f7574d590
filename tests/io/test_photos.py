import gzip
import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from flawlight import InputError
from flawlight.io.photos.masks import read_mask
from flawlight.io.photos.reading import read_photo
from flawlight.io.photos.sets import Listing
from flawlight.stats.conformal import Conformal, supported_rate

GREY = np.random.default_rng(0).integers(0, 256, (9, 13), np.uint8)
COLOUR = np.random.default_rng(1).integers(0, 256, (9, 13, 3), np.uint8)
DEEP = GREY.astype(np.uint16) * 257


def write_idx(path, array):
    content = bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *((f"{mode}.{kind}", lambda path, mode=mode: Image.fromarray(GREY).convert(mode).save(path))
          for mode in ("L", "P", "RGB", "RGBA") for kind in ("png", "tif", "BMP")),
        ("alpha.png", lambda path: Image.fromarray(GREY).convert("LA").save(path)),
        ("deep.png", lambda path: Image.fromarray(DEEP).save(path)),
        ("deep-rgb.png", lambda path: path.write_bytes(imagecodecs.png_encode(np.dstack([DEEP] * 3)))),
        ("rgb.tif", lambda path: tifffile.imwrite(path, np.stack([DEEP] * 3), photometric=2, planarconfig=2)),
        ("big-endian.tif", lambda path: tifffile.imwrite(path, DEEP, byteorder=">", compression="lzw")),
        ("white.tif", lambda path: tifffile.imwrite(path, ~DEEP, photometric="miniswhite")),
        ("white-8.tif", lambda path: tifffile.imwrite(path, ~GREY, photometric="miniswhite")),
        ("rgbx.tif", lambda path: tifffile.imwrite(
            path, np.dstack([DEEP, DEEP, DEEP, 0 * DEEP]), photometric="rgb", extrasamples=["unspecified"])),
        ("deep.jp2", lambda path: Image.fromarray(DEEP).save(path)),
        ("misnamed.jpg", lambda path: Image.fromarray(GREY).save(path, "PNG")),
    ],
)  # fmt: skip
def test_however_grey_is_saved_it_reads_the_same(tmp_path, name, write):
    write(tmp_path / name)
    np.testing.assert_allclose(read_photo(tmp_path / name).pixels, GREY[..., None] / 255, atol=1e-6)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_as_pillow_shows_it(tmp_path, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[274] = orientation
    Image.fromarray(COLOUR).save(path, exif=exif)
    with Image.open(path) as image:
        np.testing.assert_allclose(
            255 * read_photo(path).pixels, np.asarray(ImageOps.exif_transpose(image)), atol=1e-3
        )


def test_sixteen_bits_keep_a_field_and_its_spot(tmp_path):
    field = np.full((8, 8), 30000, np.uint16)
    field[3, 3], field[4, 4] = 12000, 30001
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack([field] * 3)))
    assert np.unique(read_photo(tmp_path / "a.png").pixels * 65535).round().tolist() == [12000, 30000, 30001]


def test_twelve_bits_reach_white(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", DEEP >> 4, bitspersample=12)
    np.testing.assert_allclose(read_photo(tmp_path / "a.tif").pixels[..., 0], GREY / 255, atol=1e-3)


def test_what_is_not_one_whole_image_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", np.stack([GREY] * 5), photometric="minisblack")
    tifffile.imwrite(tmp_path / "nan.tif", np.full((8, 8), np.nan, np.float32))
    tifffile.imwrite(tmp_path / "cmyk.tif", np.dstack([DEEP] * 4), photometric="separated")
    for kind in ("png", "gif"):
        Image.fromarray(GREY).save(
            tmp_path / f"two.{kind}", append_images=[Image.fromarray(~GREY)], save_all=True
        )
    for kind in ("png", "jpg"):
        Image.fromarray(COLOUR.repeat(9, 0)).save(tmp_path / f"cut.{kind}")
        (tmp_path / f"cut.{kind}").write_bytes((tmp_path / f"cut.{kind}").read_bytes()[:-120])
    for name, cause in {
        "stack.tif": "several",
        "two.png": "several",
        "two.gif": "several",
        "cmyk.tif": "grey or RGB",
        "nan.tif": "NaN",
        "cut.png": "damaged",
        "cut.jpg": "damaged",
    }.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read_photo(tmp_path / name)


def test_the_mvtec_layout(tmp_path):
    names = "train/good/10 train/good/9 train/good/._9 test/good/1 test/cut/1 ground_truth/cut/1_mask"
    for name in names.split():
        (tmp_path / "nut" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(GREY).save(tmp_path / "nut" / f"{name}.png")
    assert [Path(item.name).stem for item in Listing(training=True).of(tmp_path / "nut")] == ["9", "10"]
    for folder in (tmp_path / "nut", tmp_path / "nut" / "test"):
        items = Listing(training=False).of(folder)
        assert [(item.flawed, item.mask and item.mask.name) for item in items] == [
            (True, "1_mask.png"),
            (False, None),
        ]
    with pytest.raises(InputError, match=r"such as .*nut"):
        Listing(training=True).of(tmp_path)


@pytest.mark.parametrize("given", ["nut", "nut/test", "./nut/../nut", "{root}/nut"])
@pytest.mark.parametrize(
    ("photo", "mask", "found"),
    [
        ("cut/7", "ground_truth/cut/7_mask.png", ""),
        ("cut/7", "ground_truth/cut/7.png", ""),
        ("cut/7", "test/Masks/Cut/7.bmp", ""),
        ("cut/7", "masks/7.png", ""),
        ("cut/7", "ground_truth/cut/7/000.png", "ground_truth/cut/7"),
        ("cut/rgb/7", "test/cut/gt/7.png", ""),
    ],
)
def test_masks_are_found_and_never_said_to_be_left_out(tmp_path, monkeypatch, given, photo, mask, found):
    sound = photo.replace("cut", "good")
    for name in (f"test/{photo}.png", f"test/{sound}.png", mask):
        (tmp_path / "nut" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "nut" / name).touch()
    monkeypatch.chdir(tmp_path)
    listing = Listing(training=False)
    items = listing.of(given.format(root=tmp_path))
    assert [(item.flawed, item.mask) for item in items] == [
        (True, tmp_path / "nut" / (found or mask)),
        (False, None),
    ]
    assert listing.notes == []


def test_point_clouds_and_a_mask_that_fits_two_images_are_left_out(tmp_path):
    tree(tmp_path, "good/rgb good/xyz cut/rgb cut/xyz hole/rgb masks")
    listing = Listing(training=False)
    assert [(Path(item.name).parent.name, item.mask) for item in listing.of(tmp_path)] == [("rgb", None)] * 3
    assert listing.notes[0].endswith("left out cut/xyz (1), good/xyz (1), masks (1)")
    assert [Path(item.name).parent.name for item in Listing(training=True).of(tmp_path / "good")] == ["rgb"]


def test_every_class_of_a_mask_counts_and_soft_edges_are_halved(tmp_path):
    classes = np.zeros((32, 64), np.uint8)
    classes[4:12, 4:12], classes[20:28, 30:50] = 1, 2
    (tmp_path / "parts").mkdir()
    saved = {"classes.png": classes, "deep.png": classes.astype(np.uint16), "lossy.jpg": classes > 0}
    for name, mask in (saved | {"parts/000.png": classes == 1, "parts/001.png": classes == 2}).items():
        Image.fromarray(mask).save(tmp_path / name)
    for name in (*saved, "parts"):
        np.testing.assert_array_equal(read_mask(tmp_path / name), classes > 0)
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
    Image.fromarray(ramp).save(tmp_path / "soft.png")
    np.testing.assert_array_equal(read_mask(tmp_path / "soft.png"), ramp > 127)


def tree(root, folders):
    for name in folders.split():
        (root / name).mkdir(parents=True, exist_ok=True)
        (root / name / "1.png").touch()
    return root


@pytest.mark.parametrize(
    ("folders", "learnt", "scored"),
    [
        ("Good Bad", "Good", {"Good": False, "Bad": True}),
        ("OK NG not_ok", "OK", {"OK": False, "NG": True, "not_ok": True}),
        (". rejects", ".", {".": None, "rejects": True}),
        ("a/defect-free a/defects", "a/defect-free", {"a/defect-free": False, "a/defects": True}),
        (
            "Train/Good Test/Good Test/cut ground_truth/cut",
            "Train/Good",
            {"Test/Good": False, "Test/cut": True},
        ),
        (
            "train/good validation/good test_public/bad test_private",
            "train/good",
            {"validation/good": False, "test_public/bad": True, "test_private": None},
        ),
    ],
)
def test_usual_folder_names_in_any_case(tmp_path, folders, learnt, scored):
    listing = Listing(training=True)
    assert [Path(item.name).parent for item in listing.of(tree(tmp_path, folders))] == [tmp_path / learnt]
    assert "(1); left out" in listing.notes[0]
    items = Listing(training=False).of(tmp_path)
    assert {Path(item.name).parent.relative_to(tmp_path).as_posix(): item.flawed for item in items} == scored


@pytest.mark.parametrize(
    ("folders", "cause"),
    [
        (". good", "the folder itself .* are sound"),
        ("good monday", "monday .* are sound"),
        ("NG", "only folders"),
    ],
)
def test_a_doubtful_folder_is_not_learnt(tmp_path, folders, cause):
    with pytest.raises(InputError, match=cause):
        Listing(training=True).of(tree(tmp_path, folders))


def test_files_that_are_passed_over_are_counted(tmp_path):
    for name in ("a.dib", "IMG_001", ".b.jpg", ".DS_Store"):
        (tmp_path / name).touch()
    listing = Listing(training=False)
    assert [Path(item.name).name for item in listing.of(tmp_path)] == ["a.dib"]
    assert listing.notes == [f"{tmp_path}: passed over 2 hidden or not named as images: .b.jpg, IMG_001"]


def test_channels_first_tensors_and_what_is_no_array():
    planes = torch.tensor(COLOUR / 255, requires_grad=True).permute(2, 0, 1)
    (item,) = Listing(training=False, colour=True).of(planes)
    np.testing.assert_allclose(item.read().pixels, COLOUR / 255, atol=1e-6)
    for source, training in ((np.stack([GREY] * 3), False), ([planes], True)):
        with pytest.raises(InputError, match="one colour image or three grey ones"):
            Listing(training=training).of(source)
    for source in (GREY.tolist(), None):
        with pytest.raises(InputError, match="give a path, an array"):
            Listing(training=False).of(source)


def test_idx_files_and_arrays(tmp_path):
    stack = np.stack([GREY, ~GREY, GREY])
    write_idx(tmp_path / "train-images-idx3-ubyte.gz", stack)
    write_idx(tmp_path / "train-labels-idx1-ubyte.gz", np.uint8([1, 7, 1]))
    (item,) = Listing(training=True).of(tmp_path, label=7)
    assert (item.read().pixels[..., 0] * 255).round().tolist() == (~GREY).tolist()
    np.save(tmp_path / "a.npy", stack)
    for source in (
        tmp_path / "a.npy",
        stack,
        stack[:, None],
        stack[..., None],
        [GREY, Image.fromarray(GREY), COLOUR],
    ):
        assert [item.read().pixels.shape[:2] for item in Listing(training=False).of(source)] == [(9, 13)] * 3
    (tmp_path / "cut.idx").write_bytes(
        gzip.decompress((tmp_path / "train-images-idx3-ubyte.gz").read_bytes())[:-1]
    )
    with pytest.raises(InputError, match="promises 351 values"):
        Listing(training=False).of(tmp_path / "cut.idx")


def claim_in_png(path, width, height):
    """Write a PNG whose header claims a size. It holds one pixel, so decoding it would fail."""
    Image.new("RGB", (1, 1)).save(path)
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)


def claim_in_tiff(path, **tags):
    tifffile.imwrite(path, np.zeros((16, 16), np.uint8), tile=(16, 16), metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in tags.items():
            file.pages.first.tags[name].overwrite(value, dtype="I")


def claim_in_npy(path, shape):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.png", lambda path: claim_in_png(path, 8193, 8192), "8193 x 8192 pixels, and the limits"),
        ("a.png", lambda path: claim_in_png(path, 12_000, 12_000), "12000 x 12000 pixels, and the limits"),
        ("a.png", lambda path: claim_in_png(path, 200_000, 200_000), "too many pixels, and the limits"),
        ("a.png", lambda path: claim_in_png(path, 5_000_000, 1), "along a side"),
        ("a.pgm", lambda path: path.write_bytes(b"P5 9000 9000 255 "), "9000 x 9000 pixels"),
        ("a.tif", lambda path: claim_in_tiff(path, ImageWidth=9000, ImageLength=9000), "9000 x 9000 pixels"),
        ("a.tif", lambda path: claim_in_tiff(path, TileWidth=2**15, TileLength=2**15), "the limits"),
        ("a.idx", lambda path: path.write_bytes(struct.pack(">4I", 0x803, *[2**20] * 3)), "the limit is"),
        ("a.idx.gz", lambda path: write_idx(path, np.zeros((10**6 + 1, 1, 1), np.uint8)), "1,000,001 images"),
        ("a.npy", lambda path: claim_in_npy(path, (2**20, 2**20)), "truncated"),
    ],
)
def test_an_absurd_size_is_refused_before_it_is_decoded(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(InputError, match=cause):
        Listing(training=False).of(tmp_path / name)[0].read()


@pytest.mark.parametrize(("tag", "value"), [("PhotometricInterpretation", 77), ("BitsPerSample", (8, 9, 16))])
def test_a_tiff_with_an_impossible_tag_is_called_damaged(tmp_path, tag, value):
    tifffile.imwrite(tmp_path / "a.tif", COLOUR, metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        file.pages.first.tags[tag].overwrite(value)
    with pytest.raises(InputError, match="damaged"):
        read_photo(tmp_path / "a.tif")


def test_four_sound_scores_flag_none_and_cannot_support_one_percent():
    scores = np.array([1.0, 2, 3, 4])
    assert not (scores > Conformal(scores, supported_rate(None, 4)).threshold).any()
    with pytest.raises(InputError, match=r"4 held-out sound images are too few .* needs 99"):
        supported_rate(0.01, 4)


@given(st.lists(st.integers(0, 30), min_size=21, max_size=60), st.floats(0.05, 0.9))
def test_no_more_than_the_rate_of_exchangeable_scores_are_flagged(values, rate):
    scores = np.array(values, float)
    rules = [Conformal(np.delete(scores, k), rate) for k in range(len(scores))]
    flagged = [score > rule.threshold for score, rule in zip(scores, rules, strict=True)]
    assert np.mean(flagged) <= rate + 1e-9
    assert flagged == [
        rule.p_values(score) <= rate + 1e-10 for score, rule in zip(scores, rules, strict=True)
    ]
