"""Turn a library's failure on a user's file into one line that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager

from flawlight.errors import InputError


@contextmanager
def reading(name: object, what: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"{name}: permission to read it was denied") from error
    except Exception as error:  # decoders raise errors of every type on damaged bytes
        cause = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"{name}: cannot read {what}; it may be truncated or damaged ({cause})") from error
