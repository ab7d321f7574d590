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
    Option(
        metavar="LENGTH",
        help="The voxel size, such as 20um, or 50um,20um,20um for z,y,x. It overrides the one in the file.",
    ),
]


FORMATS = (
    "A TIFF stack, a folder of slices or of DICOM files, .vgi, .pcr, .vol, .rek, .txm, raw, NRRD, MetaImage, "
    "NIfTI, HDF5, NeXus, Zarr or .npy."
)


def _file(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Files that do not describe themselves")


Dataset = Annotated[
    str | None, _file("NAME", "The volume to read from an HDF5 or Zarr file that holds several.")
]
Shape = Annotated[str | None, _file("XxYxZ", "The shape of a raw file, such as 256x256x128.")]
Dtype = Annotated[str | None, _file("TYPE", "The type of a raw file's values, such as uint16 or float32.")]
ByteOrder = Annotated[str | None, _file("ORDER", "The byte order of a raw file: little or big.")]
Offset = Annotated[int, _file("BYTES", "The bytes to skip at the start of a raw file.")]


def _learning(metavar: str, text: str, most: int | None = None) -> Any:
    return Option(metavar=metavar, help=text, max=most, rich_help_panel=_LEARNING)


Detector = Annotated[
    str | None,
    _learning(
        "NAME",
        "The detector: network (default), the classical contrast, or one of the autoencoders fnn, qfnn, "
        "3d-cnn and 3d-qcnn.",
    ),
]
Layers = Annotated[
    str | None,
    _learning("KIND", "The kind of layer: pyramid (the network's default), butterfly, brick, x or plain."),
]
METHODS = (
    "How uncertainty is learnt: bayesian (default), low-rank, point, dropout, ensemble, langevin or laplace."
)
Method = Annotated[str | None, _learning("NAME", METHODS)]
Score = Annotated[
    str | None,
    _learning(
        "NAME", "How an autoencoder scores a block: by its peak (default), or by its error as in the paper."
    ),
]
Variational = Annotated[
    bool | None,
    Option(
        "--variational", help="Give an autoencoder a variational latent space.", rich_help_panel=_LEARNING
    ),
]
Steps = Annotated[
    int | None,
    _learning("N", "The number of training steps. By default it follows the amount of material.", 10**7),
]
Seed = Annotated[int | None, _learning("N", "The seed for implants, starting angles and draws (default 0).")]
Device = Annotated[str, _learning("NAME", "Where the default network learns and runs: cpu, cuda or auto.")]


def given(**options: Any) -> dict[str, Any]:
    """Return the options that the user set, which are those that are not None."""
    return {name: value for name, value in options.items() if value is not None}


def recipe(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the learning options that the user set, from all of a command's `arguments`."""
    names = ("detector", "layers", "method", "score", "variational", "steps", "seed")
    return given(**{name: arguments[name] for name in names})


def opener(arguments: dict[str, Any]) -> Callable[[Path], Any]:
    """Return `open_volume` with the file options among a command's `arguments` filled in."""
    from flawlight.io import open_volume

    names = ("voxel_size", "dataset", "shape", "dtype", "byte_order", "offset")
    return partial(open_volume, **{name: arguments[name] for name in names})
