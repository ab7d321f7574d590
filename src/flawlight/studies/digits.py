"""MNIST and Fashion-MNIST, and the one-against-all protocol."""

import hashlib
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from flawlight.errors import InputError
from flawlight.images.sphere import contrast_normalised
from flawlight.io.photos.idx import find_idx, read_idx, read_labels

_FILES = ("train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1")
_SOURCES = {
    "MNIST": (
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "f68b3c2dcbeaaa9fbdd348bbdeb94873 d53e105ee54ea40749a09fcbcd1e9432 "
        "9fb629c4189551a2d022fa330f9573f3 ec29112dd5afa0611ce80d1b7f02629c",
    ),
    "Fashion-MNIST": (
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d 25c81989df183df01b3e8a0aad5dffbe "
        "bef4ecab320f06d8554ea6380940ec79 bb300cfdad3c16e7a12a480ee83cd310",
    ),
}
_KNOWN = {"ddeff807876a": "MNIST", "3d0e6c6ea990": "Fashion-MNIST"}  # by their test labels


@dataclass(frozen=True)
class Digits:
    """A data set such as MNIST: its training and test images, with their classes."""

    name: str
    training: np.ndarray
    training_labels: np.ndarray
    test: np.ndarray
    test_labels: np.ndarray

    @property
    def classes(self) -> list[int]:
        """The classes that the training images have."""
        return np.unique(self.training_labels).tolist()

    @cached_property
    def checksums(self) -> tuple[int, int]:
        """The CRC-32 of the training images and of the test images."""
        return zlib.crc32(self.training.data), zlib.crc32(self.test.data)

    def sound(self, label: int, count: int, seed: int) -> np.ndarray:
        """Return `count` training images of the class `label`, chosen by the `seed`."""
        indices = np.random.default_rng([seed, label]).permutation(
            np.flatnonzero(self.training_labels == label)
        )
        return self.training[indices[:count]]

    def for_tuning(self, count: int) -> "Digits":
        """Return the data set with its last `count` training images in place of the test images."""
        images, labels = self.training, self.training_labels
        return Digits(self.name, images[:-count], labels[:-count], images[-count:], labels[-count:])


def load_digits(folders: list[Path]) -> list[Digits]:
    """Read the data sets in some folders, or download MNIST and Fashion-MNIST if there are none.

    Raises:
        InputError: If a folder holds neither the four IDX files nor folders that do.
    """
    found: list[Digits] = []
    for folder in folders or map(_download, _SOURCES):
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder")
        inside = [
            path for path in (folder, *sorted(folder.glob("*")), *folder.glob("*/raw")) if path.is_dir()
        ]
        if not (sets := [path for path in inside if find_idx(path, True) and find_idx(path, False)]):
            raise InputError(f"{folder}: holds no train-images-idx3-ubyte and t10k-images-idx3-ubyte")
        found += map(_read, sets)
    return list({one.name: one for one in found}.values())


def as_tensor(images: np.ndarray) -> Tensor:
    """Return 8-bit images as a batch with one channel, from 0 to 1."""
    return torch.tensor(images)[:, None] / 255


def svdd_inputs(sound: np.ndarray, test: np.ndarray) -> tuple[Tensor, Tensor]:
    """Both as the detector prepares them: contrast normalised, and scaled to the sound images' range."""
    training, others = contrast_normalised(as_tensor(sound)), contrast_normalised(as_tensor(test))
    low, high = training.min(), training.max()
    return (training - low) / (high - low), (others - low) / (high - low)


def _read(folder: Path) -> Digits:
    arrays = []
    for path in filter(None, (find_idx(folder, True), find_idx(folder, False))):
        images = read_idx(path)
        if images.shape[1:] != (28, 28):
            raise InputError(f"{path}: has shape {images.shape}, and the study needs 28 x 28 images")
        arrays += [images, read_labels(path, len(images))]
    return Digits(_KNOWN.get(hashlib.sha256(arrays[3].tobytes()).hexdigest()[:12], folder.name), *arrays)


def _download(name: str) -> Path:
    import pooch

    address, checksums = _SOURCES[name]
    folder = pooch.os_cache("flawlight") / name
    for stem, checksum in zip(_FILES, checksums.split(), strict=True):
        try:
            pooch.retrieve(f"{address}{stem}-ubyte.gz", f"md5:{checksum}", f"{stem}-ubyte.gz", folder)
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot download {name} ({type(error).__name__}); give --data a folder of its four IDX files"
            ) from error
    return folder
