"""Text headers of `key = value` lines, whatever their line ends, letter case and spacing."""

import math
import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import charset_normalizer

from flawlight.errors import InputError
from flawlight.io.confinement import allowed

LONGEST_HEADER = 1 << 20

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]  # the last can decode any bytes


def plain_key(text: str) -> str:
    """Return a key in lower case, without spaces or underscores, so that spellings compare equal."""
    return re.sub(r"[\s_]", "", text).lower()


@dataclass(frozen=True)
class Section:
    """One `[section]` of a header.

    Attributes:
        path: The header's file, for messages.
        name: The section's name as a `plain_key`. It is empty for the lines before the first section.
        values: The text of each entry, under its `plain_key`.
    """

    path: Path
    name: str
    values: dict[str, str]

    def get(self, key: str, default: str = "") -> str:
        """Return the text under `key`, or `default` if the section has none."""
        return self.values.get(plain_key(key), default)

    def text(self, key: str) -> str:
        """Return the text under `key`.

        Raises:
            InputError: If the entry is missing or empty.
        """
        if not self.get(key):
            raise InputError(
                f"{self.path}: has no {key}{f' in [{self.name}]' if self.name else ''}; export it again"
            )
        return self.get(key)

    def numbers(self, key: str, count: int, default: str = "") -> list[float]:
        """Return the numbers under a key. Spaces separate them, so a comma marks decimals.

        Args:
            key: The entry's name.
            count: How many numbers it must hold.
            default: The text to read if the entry is missing.

        Raises:
            InputError: If the entry is missing and has no default, or does not hold `count` numbers.
        """
        text = self.get(key) or default or self.text(key)
        try:
            numbers = [float(word.replace(",", ".")) for word in text.split()]
        except ValueError:
            numbers = []
        if len(numbers) != count or not all(abs(number) < 1e18 for number in numbers):
            raise InputError(f"{self.path}: {key} should be {count} number{'s' * (count > 1)}, not {text!r}")
        return numbers


def sections(path: Path, content: bytes | None = None) -> list[Section]:
    """Return a header's sections in order, starting with a nameless one for the lines before the first.

    Args:
        path: The header's file.
        content: Its bytes, if they have been read already.
    """
    if content is None:
        with path.open("rb") as file:
            content = file.read(LONGEST_HEADER)
    found = [Section(path, "", {})]
    for line in decoded(content).splitlines():
        if heading := re.fullmatch(r"\s*\[(.*)\]\s*", line):
            found.append(Section(path, plain_key(heading[1]), {}))
        elif "=" in line:
            key, value = line.split("=", 1)
            found[-1].values[plain_key(key)] = value.strip().strip('"')
    return found


def decoded(content: bytes) -> str:
    """Return the text of a file in UTF-8, Windows-1252, or UTF-16 with a byte-order mark."""
    return detected(content)[0]


def detected(content: bytes) -> tuple[str, str]:
    """Return the text that a file's bytes hold, and the name of its encoding."""
    # Units and symbols do not look like prose, so the library is told to judge only whether the bytes fit.
    match = charset_normalizer.from_bytes(
        content,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    )[0]
    return str(match), match.encoding


def named(found: list[Section], name: str) -> Section:
    """Return the first of the sections `found` that is called `name`.

    Raises:
        InputError: If there is none.
    """
    for section in found:
        if section.name == plain_key(name):
            return section
    raise InputError(f"{found[0].path}: has no [{name}] section, so it does not describe a volume")


def beside(header: Path, *names: str) -> Path:
    """Find a file that a header refers to, in the header's own folder.

    Args:
        header: The header's file.
        *names: The names to try in turn, in any letter case. A folder in a name is ignored, since it is often
            that of the Windows machine that wrote the header.

    Returns:
        The first file that exists, or else the path that the first name would have.
    """
    present = {path.name.lower(): path for path in header.parent.iterdir()}
    wanted = [PureWindowsPath(name).name for name in names if name]
    for name in wanted:
        if name.lower() in present:
            return allowed(
                header.with_name(name) if header.with_name(name).exists() else present[name.lower()]
            )
    return header.with_name(wanted[0])
