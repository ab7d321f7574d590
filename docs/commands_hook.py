"""A hook for MkDocs that lists each command's options, as the command itself describes them."""

from collections.abc import Iterator
from html import escape
from typing import Any

from typer.main import get_command

from flawlight.cli import app

_PLACE = "<!-- The options of every command -->"


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Return a page with the tables of options in the place that it keeps for them, if it keeps one."""
    if _PLACE not in markdown:
        return markdown
    return markdown.replace(_PLACE, "\n".join(["## Options", *_described("flawlight", get_command(app))]))


def _described(name: str, command: Any) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, inner in command.commands.items():
            yield from _described(f"{name} {word}", inner)
        return
    yield f"\n### {name}\n\n{command.help}\n\n| Argument or option | Meaning |\n|---|---|"
    for one in command.params:
        is_argument = one.param_type_name == "argument"
        words = [one.metavar or one.name.upper()] if is_argument else [*one.opts, *one.secondary_opts, one.metavar]
        default = f" The default is {one.default}." if one.default and one.default is not True else ""
        remark = " Required." if one.required else default
        yield f"| `{' '.join(filter(None, words))}` | {escape((one.help or '') + remark)} |"
