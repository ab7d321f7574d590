"""A DICOM file's stored values. This module is also the plugin through which pydicom uses imagecodecs."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import get_decoder, iter_pixels

from flawlight.errors import InputError

_PLUGIN = "flawlight"
_CODECS: dict[str, Any] = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, imagecodecs.jpeg_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, imagecodecs.jpeg2k_decode),
}
_REGISTERING = threading.Lock()


def check_syntax(path: Path, syntax: Any) -> None:
    """Check that there is a decoder for the transfer `syntax` of the file at `path`.

    Raises:
        InputError: If there is none.
    """
    try:
        get_decoder(syntax)
    except NotImplementedError as error:
        raise InputError(
            f"{path}: is compressed as {syntax.name}, which cannot be read; export it uncompressed"
        ) from error


def stored_frames(path: Path, syntax: Any) -> Iterator[np.ndarray]:
    """Yield a file's frames in order."""
    with _REGISTERING:
        if syntax in _CODECS and _PLUGIN not in get_decoder(syntax).available_plugins:
            get_decoder(syntax).add_plugin(_PLUGIN, (__name__, "decode_frame"))
    source = pydicom.dcmread(path) if syntax.is_deflated else path
    yield from iter_pixels(source, decoding_plugin=_PLUGIN if syntax in _CODECS else "")


def is_available(syntax: str) -> bool:
    """Tell pydicom whether `decode_frame` can decode a transfer syntax."""
    return syntax in _CODECS


def decode_frame(encoded: bytes, runner: Any) -> bytearray:
    """Decode one frame for pydicom, to as many bits a pixel as the file allocates."""
    plane = _CODECS[runner.transfer_syntax](encoded)
    return bytearray(plane.astype(f"<{plane.dtype.kind}{runner.bits_allocated // 8}").tobytes())
