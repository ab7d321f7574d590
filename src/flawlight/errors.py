"""The error that users can act on."""


class InputError(ValueError):
    """A file or setting cannot be used. The message is one line that names it and the cause."""


def readable(name: str) -> str:
    """Bytes of a file's name that are not UTF-8 are spelt out, so that the name can be written."""
    return name.encode(errors="backslashreplace").decode()
