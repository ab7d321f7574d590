"""The errors that users can act on."""


class InputError(ValueError):
    """A file or setting cannot be used.

    The message is one line. It names the file or setting, gives the cause and, where there is one, the
    remedy. The command prints it and exits with code 2.
    """

    def for_command(self) -> str:
        """Return the message as the command gives it."""
        return str(self)


class OutputExistsError(InputError):
    """An earlier output is in the way, which the caller may choose to replace.

    It is raised with a message that ends in the other remedy, such as "choose another name".
    """

    def __str__(self) -> str:
        return f"{self.args[0]} or pass force=True"

    def for_command(self) -> str:
        """Return the message with the command's option in place of Python's keyword."""
        return f"{self.args[0]} or use --force"


def readable(name: str) -> str:
    """Return a file's name with any bytes that are not UTF-8 spelt out, so that it can be written."""
    return name.encode(errors="backslashreplace").decode()
