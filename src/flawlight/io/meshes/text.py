"""The lines of a drawing that is saved as text."""

import io
from collections.abc import Iterator
from pathlib import Path

from flawlight.errors import InputError
from flawlight.io.headers import decoded


def rows(content: bytes) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the words of each line that has any, in lower case and without its comment.

    Spaces separate numbers, so a comma marks decimals. A line that ends in a backslash goes on in the next,
    unless it gives a name, which can be a Windows folder.
    """
    text = decoded(content).lower().replace(",", ".").replace("\ufeff", "").rstrip("\x1a\0")
    words: list[str] = []
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        words += line.partition("#")[0].split()
        if words and words[0] in ("v", "f") and words[-1].endswith("\\"):
            words = " ".join(words)[:-1].split()
        elif words:
            yield number, words
            words = []
    if words:
        yield number, [*words, "\\"]


def unread(path: Path, number: int, words: list[str]) -> InputError:
    """Return the error for the line of this `number`, whose `words` make no sense there."""
    return InputError(
        f"{path}: line {number} cannot be read: {' '.join(words)[:60]!r}; the file may be truncated or "
        "damaged, so export it again as a mesh"
    )
