"""Options that several commands share."""

from typing import Annotated, Any

from typer import Option

_LEARNING = "Learning"

Force = Annotated[bool, Option("--force", help="Replace an earlier result. Other files are never touched.")]
VoxelSize = Annotated[
    str | None,
    Option(metavar="LENGTH", help="Such as 20um, or 50um,20um,20um for z,y,x. Overrides the file's."),
]


def _learning(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel=_LEARNING)


Detector = Annotated[str | None, _learning("NAME", "network (default), or the classical contrast.")]
Layers = Annotated[str | None, _learning("KIND", "pyramid (default), butterfly, brick, x, or plain.")]
Method = Annotated[str | None, _learning("NAME", "bayesian (default), or point.")]
Steps = Annotated[
    int | None, _learning("N", "Training steps. By default they follow the amount of material.")
]
Seed = Annotated[int | None, _learning("N", "Seed for implants, starting angles and draws (default 0).")]


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in options.items() if value is not None}
