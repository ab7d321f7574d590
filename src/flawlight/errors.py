"""The error that users can act on."""


class InputError(ValueError):
    """A file or setting cannot be used.

    The message is one line. It names the file or setting, gives the cause and, where there is one, the
    remedy. The command prints it and exits with code 2.
    """


def readable(name: str) -> str:
    """Return a file's name with any bytes that are not UTF-8 spelt out, so that it can be written."""
    return name.encode(errors="backslashreplace").decode()
