"""An image model as one ONNX file, from pixels to a score, a decision and a map.

The graph is traced from the detectors' own code. Only the steps that branch on an image's values are
restated here, as arithmetic on tensors, and the tests hold them to the originals.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flawlight.errors import InputError, OutputExistsError
from flawlight.images import conditions, nearest, tones
from flawlight.images.model import ImageModel
from flawlight.images.portable import Portable
from flawlight.io.outputs import check_writable, write_file

_OPSET = 18  # the first that resizes without aliasing
_EXAMPLE = (1031, 1213, 3)  # a shape that no step treats specially
_LARGEST = 2**31 - 1  # bytes in one ONNX file


def write_onnx(model: ImageModel, path: Path, force: bool) -> None:
    """Write a model as one ONNX file, which holds its backbone and takes an image of any size.

    Args:
        model: The model. Its threshold and its review band go into the file's metadata.
        path: The file to write, whose name ends in `.onnx`.
        force: Whether an earlier file there may be replaced.

    Raises:
        InputError: If the `onnx` extra is missing, ONNX cannot hold the model, or the file cannot be written.
    """
    if not all(map(find_spec, ("onnx", "onnxscript"))):
        raise InputError('exporting needs an extra: in Flawlight\'s clone, run pip install ".[onnx]"')
    check_writable(path.parent)
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise InputError(f"{path}: name a file that ends in .onnx")
    if path.exists() and not force:
        raise OutputExistsError(f"{path}: already exists; choose another name")
    exported = _traced(model).model
    if sum(one.const_value.nbytes for one in exported.graph.initializers.values()) > _LARGEST:
        raise InputError(f"{path}: one ONNX file holds at most 2 GB; fit the model with a smaller backbone")
    for part in (exported.graph, *exported.graph.all_nodes()):
        part.metadata_props.clear()  # which name the source files on this computer
    low, high = model.rule.band
    facts = {"threshold": model.rule.threshold, "review_low": low, "review_high": high}
    facts |= {"false_alarms": model.rule.rate}
    exported.metadata_props.update({name: str(value) for name, value in facts.items()})
    write_file(path, torch.onnx.ONNXProgram(exported, None).model_proto.SerializeToString())


@torch.no_grad()
def _traced(model: ImageModel) -> Any:
    graph, example = _Graph(model).eval(), torch.rand(_EXAMPLE, generator=torch.Generator())
    names = list(graph(example))  # This also fills the detectors' caches, which tracing must not do.
    try:
        with _quiet():
            return torch.onnx.export(
                graph,
                (example,),
                input_names=["pixels"],
                output_names=names,
                dynamic_shapes=({0: "rows", 1: "columns", 2: "channels"},),
                opset_version=_OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        parts = " or ".join(f"your {name}" for name in model.recipe.modules) or "this model"
        cause = str(error.__cause__ or error).splitlines()[0][:200]
        raise InputError(f"ONNX cannot express {parts} for images of any size ({cause})") from error


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of much that does not concern this graph, such as a missing torchvision."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


class _Graph(nn.Module):
    """What `ImageModel.read` does, on pixels of shape (rows, columns, 1 or 3)."""

    def __init__(self, model: ImageModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        light, rule, detector = self.model.tones, self.model.rule, self.model.detector
        planes = pixels.permute(2, 0, 1)[torch.arange(3) % torch.full((), pixels.shape[2])][None]
        image = (planes - light.low) / (light.high - light.low)
        beyond, image = (-image.min()).maximum(image.max() - 1), image.clamp(-1, 2)
        with Portable():
            if isinstance(detector, nearest.Nearest):
                score, heat = _nearest(detector, image)
            else:
                inputs = detector.prepared(image)
                score, heat = torch.cat([one.distance(inputs) for one in detector.networks]).mean(), None
        score = score + tones._OVERSHOOT * (beyond - tones._LEEWAY).relu().log1p()
        badly_taken = torch.tensor(False)
        if light.contrast:
            contrast = planes.double().std(dim=(2, 3), correction=0).mean().float()
            faintness = 1 - contrast / (tones._FAINT * light.contrast)
            badly_taken = faintness > 0
            score = (score.clamp(min=float(rule.sound.max())) + faintness).where(badly_taken, score)
        if self.model.conditions:
            badly_taken = badly_taken | _badly_taken(self.model.conditions, planes[:, 1:2], light.scaled)
        # A score that is not a number must not pass.
        found = {"score": score, "is_anomaly": ~(score <= rule.threshold), "badly_taken": badly_taken}
        if heat is not None:
            spread = F.interpolate(heat[None, None], pixels.shape[:2], mode="bilinear", antialias=True)
            found["map"] = spread[0, 0]
        return found


def _nearest(detector: nearest.Nearest, image: Tensor) -> tuple[Tensor, Tensor | None]:
    """Return the score and the patches' heat, as `Nearest.read` finds them in float32."""
    views, maps = nearest._views(image, detector.backbone, detector.axes, torch.float32), {}
    for name, bank in detector.banks.items():
        search = bank.screened_distances if detector.quick else bank.distances
        distances = search(views[name].flatten(0, -2), None, torch.float32)
        maps[name] = detector._scaled(name, distances).view(views[name].shape[:-1])
    heat = maps.get("patches")
    if (layout := detector.layout) and heat is not None:
        pose, apart = layout.compare(tones.resized(image, *layout.examples.shape[2:])[0])
        ratios = layout.ratios(apart)
        maps["layout"] = detector._scaled("layout", ratios)
        heat = heat.maximum(detector._scaled("layout", pose.to_picture(ratios, heat.shape)))
    return torch.stack([nearest._worst(one).values.mean() for one in maps.values()]).max(), heat


def _badly_taken(limits: conditions.Conditions, grey: Tensor, scaled: bool) -> Tensor:
    """Return whether `Conditions.doubt` has one, for a channel of shape (1, 1, rows, columns)."""
    rows, columns = _sides(grey)
    sample = _strided(_strided(grey, 2, rows / 256), 3, columns / 256).flatten()
    faults = [(sample > conditions._WHITE).float().mean() * scaled > limits.clipped + conditions._CLIPPED]
    if limits.darkest > 0:
        level = sample.sort().values.gather(0, (torch.full((1,), sample.shape[0]) - 1) // 2)[0]
        faults += [level < limits.darkest / conditions._LIGHT, level > limits.brightest * conditions._LIGHT]
    steps, counts = [], []
    for _ in limits.detail[:: len(powers := conditions._POWERS)]:
        stride = (rows * columns).sqrt() / 512
        both = _strided(grey, 2, stride).diff(dim=3), _strided(grey, 3, stride).diff(dim=2)
        steps += [torch.stack([one.abs().pow(p).mean() for one in both]).min() ** (1 / p) for p in powers]
        counts += [rows.minimum(columns) >= conditions._COARSEST] * len(powers)
        rows, columns = _sides(grey := F.avg_pool2d(grey, 2))
    for at, sharpness in enumerate(limits.sharpness):
        is_soft = (
            steps[at] / steps[coarser := at + 2 * len(powers)].clamp(min=1e-12)
            < conditions._SOFTER * sharpness
        )
        faults.append(counts[coarser] & is_soft & (steps[at] < conditions._SOFTER * limits.detail[at]))
    return torch.stack(faults).any()


def _strided(values: Tensor, axis: int, least: Tensor) -> Tensor:
    """Return the values along an axis at a whole step of at `least` this."""
    step = least.ceil().long().clamp(min=1)
    (places,) = (torch.arange(values.shape[axis]) % step == 0).nonzero(as_tuple=True)
    return values.index_select(axis, places)


def _sides(image: Tensor) -> list[Tensor]:
    return [torch.full((), side).double() for side in image.shape[2:]]
