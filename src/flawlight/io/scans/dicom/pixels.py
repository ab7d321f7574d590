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
from flawlight.io.scans.dicom.signature import starts_as_dicom

_PLUGIN = "flawlight"
_CODECS: dict[str, Any] = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, imagecodecs.jpeg_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, imagecodecs.jpeg2k_decode),
}
_REGISTERING = threading.Lock()


def read_file(path: Path, with_pixels: bool) -> Any:
    """Return the tags of the DICOM file at `path`. One with no preamble gets the syntax that it is in."""
    file = pydicom.dcmread(path, stop_before_pixels=not with_pixels, force=starts_as_dicom(path))
    if "TransferSyntaxUID" not in file.file_meta:
        is_implicit, is_little = file.original_encoding
        explicit = uid.ExplicitVRLittleEndian if is_little else uid.ExplicitVRBigEndian
        file.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else explicit
    return file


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


def stored_frames(path: Path, syntax: Any, has_preamble: bool) -> Iterator[np.ndarray]:
    """Yield a file's frames in order. A file that is deflated, or has no preamble, is read all at once."""
    with _REGISTERING:
        if syntax in _CODECS and _PLUGIN not in get_decoder(syntax).available_plugins:
            get_decoder(syntax).add_plugin(_PLUGIN, (__name__, "decode_frame"))
    source = path if has_preamble and not syntax.is_deflated else read_file(path, with_pixels=True)
    yield from iter_pixels(source, decoding_plugin=_PLUGIN if syntax in _CODECS else "")


def is_available(syntax: str) -> bool:
    """Tell pydicom whether `decode_frame` can decode a transfer syntax."""
    return syntax in _CODECS


def decode_frame(encoded: bytes, runner: Any) -> bytearray:
    """Decode one frame for pydicom, to as many bits a pixel as the file allocates."""
    plane = _CODECS[runner.transfer_syntax](encoded)
    return bytearray(plane.astype(f"<{plane.dtype.kind}{runner.bits_allocated // 8}").tobytes())
