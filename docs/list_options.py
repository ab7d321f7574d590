"""Write reference/options.md, which lists each command's options as the command itself describes them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer.main import get_command

from flawlight.cli import app

PAGE = Path(__file__).with_name("reference") / "options.md"

_START = """# Options

This page has the same text as `flawlight COMMAND --help`, from which `make docs` writes it.
[Commands](commands.md) gives an overview, and the exit codes."""


def page() -> str:
    """Return the page's Markdown."""
    return "\n".join([_START, *_described("flawlight", get_command(app)), ""])


def _described(name: str, command: Any) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, inner in command.commands.items():
            yield from _described(f"{name} {word}", inner)
        return
    yield f"\n## {name}\n\n{command.help}\n\n| Argument or option | Meaning |\n|---|---|"
    for one in command.params:
        words = [] if one.param_type_name == "argument" else [*one.opts, *one.secondary_opts]
        if not getattr(one, "is_flag", False):
            words.append(one.metavar or one.name.upper())
        default = f" The default is `{one.default}`." if one.default and one.default is not True else ""
        yield f"| `{' '.join(words)}` | {one.help}{' Required.' if one.required else default} |"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
