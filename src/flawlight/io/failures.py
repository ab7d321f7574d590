"""Turn a failure on a user's file into one line that names the file, and let our own faults through."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from flawlight.errors import InputError

_DECODERS = (
    *("_csv", "bz2", "gzip", "json", "struct", "tomllib", "zipfile", "zlib"),
    *("h5py", "imagecodecs", "nibabel", "nrrd", "numcodecs", "olefile", "PIL", "polars", "pydicom"),
    *("lib3mf", "trimesh", "xml"),
    *("numpy.lib", "pydantic", "pydantic_core", "safetensors", "safetensors_rust", "tifffile", "zarr"),
)
"""The modules that are handed a file's bytes. On damaged ones they raise errors of every type."""


@contextmanager
def reading(name: object, what: str) -> Iterator[None]:
    """Report an error from the operating system or from a decoder as a fault of the file.

    Any other error is a fault of the program, and is raised as it is.

    Args:
        name: The file that is read inside the block.
        what: What is read from it, such as "the header".

    Raises:
        InputError: In place of such an error.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(
            f"{name}: permission to read it was denied; close any program that has it open"
        ) from error
    except Exception as error:
        if not (isinstance(error, OSError | EOFError | UnicodeError) or _is_from_a_decoder(error)):
            raise
        raise InputError(
            f"{name}: cannot read {what}; it may be truncated or damaged ({_cause(error)})"
        ) from error


@contextmanager
def expecting(name: object, what: str) -> Iterator[None]:
    """Report a missing or odd entry as a fault of the file. Use it only around looking entries up.

    Args:
        name: The file that the entries came from.
        what: What they describe, such as "its tags".

    Raises:
        InputError: In place of a failed look-up, or of any error that `reading` reports.
    """
    try:
        with reading(name, what):
            yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{name}: cannot read {what}; an entry is missing or damaged ({_cause(error)})"
        ) from error


def _is_from_a_decoder(error: Exception) -> bool:
    modules = [type(error).__module__]
    for frame, _ in traceback.walk_tb(error.__traceback__):
        module = frame.f_globals.get("__name__", "")
        modules[1:] = [] if module.startswith("flawlight.") else [*modules[1:], module]
    return any(f"{module}.".startswith(f"{one}.") for module in modules for one in _DECODERS)


def _cause(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__
