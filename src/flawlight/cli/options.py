"""Options that several commands share."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

_LEARNING = "Learning"

Force = Annotated[bool, Option("--force", help="Replace an earlier result. Other files are never touched.")]
Cad = Annotated[Path | None, Option(metavar="FILE", help="The part's drawing: STL, OBJ, PLY, 3MF or STEP.")]
VoxelSize = Annotated[
    str | None,
    Option(metavar="LENGTH", help="Such as 20um, or 50um,20um,20um for z,y,x. Overrides the file's."),
]


FORMATS = (
    "A TIFF stack, a folder of slices or of DICOM files, .vgi, .pcr, .vol, .rek, .txm, raw, NRRD, MetaImage, "
    "NIfTI, HDF5, NeXus, Zarr or .npy."
)


def _file(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Files that do not describe themselves")


Dataset = Annotated[str | None, _file("NAME", "Which volume in an HDF5 or Zarr file.")]
Shape = Annotated[str | None, _file("XxYxZ", "Of a raw file, such as 256x256x128.")]
Dtype = Annotated[str | None, _file("TYPE", "Of a raw file, such as uint16 or float32.")]
ByteOrder = Annotated[str | None, _file("ORDER", "Of a raw file: little or big.")]
Offset = Annotated[int, _file("BYTES", "To skip at the start of a raw file.")]


def _learning(metavar: str, text: str, most: int | None = None) -> Any:
    return Option(metavar=metavar, help=text, max=most, rich_help_panel=_LEARNING)


Detector = Annotated[
    str | None,
    _learning(
        "NAME", "network (default), the classical contrast, or an autoencoder: fnn, qfnn, 3d-cnn, 3d-qcnn."
    ),
]
Layers = Annotated[
    str | None,
    _learning("KIND", "pyramid, butterfly, brick, x or plain. The network's default is pyramid."),
]
METHODS = "bayesian (default), point, dropout, ensemble, langevin or laplace."
Method = Annotated[str | None, _learning("NAME", METHODS)]
Score = Annotated[
    str | None, _learning("NAME", "For an autoencoder's blocks: peak (default), or the paper's error.")
]
Variational = Annotated[
    bool | None,
    Option(
        "--variational", help="Give an autoencoder a variational latent space.", rich_help_panel=_LEARNING
    ),
]
Steps = Annotated[
    int | None, _learning("N", "Training steps. By default they follow the amount of material.", 10**7)
]
Seed = Annotated[int | None, _learning("N", "Seed for implants, starting angles and draws (default 0).")]


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in options.items() if value is not None}


def recipe(arguments: dict[str, Any]) -> dict[str, Any]:
    """The learning options among a command's arguments."""
    names = ("detector", "layers", "method", "score", "variational", "steps", "seed")
    return given(**{name: arguments[name] for name in names})


def opener(arguments: dict[str, Any]) -> Callable[[Path], Any]:
    """`open_volume` with a command's file options."""
    from flawlight.io import open_volume

    names = ("voxel_size", "dataset", "shape", "dtype", "byte_order", "offset")
    return partial(open_volume, **{name: arguments[name] for name in names})
