"""Find the angles at which an orthogonal layer has a given matrix."""

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from flawlight.circuits import Circuit, Layout
from flawlight.circuits.solving import solved_angles
from flawlight.kernels import givens

_TOLERANCE = 1e-4  # in any entry: well above float32's rounding in a matrix of some thousand rows
_RANDOM_STARTS = 8  # a search can end in a local minimum
_ITERATIONS = 3000  # a circuit with just enough gates to reach every rotation is badly conditioned


def angles_for(circuit: Circuit, layout: Layout | Circuit, matrix: Tensor) -> Tensor:
    """Return the angles that give a circuit this (outputs, inputs) matrix.

    Raises:
        ValueError: If the matrix is not orthogonal, is a reflection, or is beyond the layout's reach.
    """
    rounding = torch.finfo(matrix.dtype).eps if matrix.is_floating_point() else 0
    tolerance = max(_TOLERANCE, 4 * rounding)
    target = matrix.detach().cpu().double().numpy()
    _check_rotation(target, tolerance)
    angles = solved_angles(circuit, target, is_brick=layout == "brick")
    is_settled = layout in ("pyramid", "brick", "butterfly")  # for these, a search can find nothing better
    rng, error = np.random.default_rng(0), _largest_error(circuit, angles, target)
    for attempt in range(0 if is_settled or not circuit.gates else 1 + _RANDOM_STARTS):
        if error <= tolerance:
            break
        angles = _searched(circuit, rng.uniform(-np.pi, np.pi, len(angles)) if attempt else angles, target)
        error = min(error, _largest_error(circuit, angles, target))
    if error <= tolerance:
        return torch.from_numpy(np.angle(np.exp(1j * angles)))
    narrow, wide = sorted(target.shape)
    needed = narrow * (2 * wide - 1 - narrow) // 2
    name = f"the {layout} layout" if isinstance(layout, str) else "the layer's circuit"
    if len(angles) < needed:
        cause = f"{name} has {len(angles)} angles, and it takes {needed} to reach every matrix of this shape"
    else:
        cause = f"{name} may have angles enough, but a search did not find them"
    raise ValueError(
        f"this matrix was not reached: {cause}. The best angles miss an entry by {error:.2g}. "
        "The pyramid and brick layouts reach every rotation"
    )


def _check_rotation(matrix: np.ndarray, tolerance: float) -> None:
    rows, columns = matrix.shape
    gram = matrix @ matrix.T if rows <= columns else matrix.T @ matrix
    if not (error := abs(gram - np.eye(len(gram))).max()) <= tolerance:
        raise ValueError(
            f"the matrix is not orthogonal: the products of its {'rows' if rows <= columns else 'columns'} "
            f"are up to {error:.2g} from the identity's. The nearest one that is orthogonal is U @ Vh, from "
            "torch.linalg.svd(matrix, full_matrices=False)"
        )
    if rows == columns and np.linalg.slogdet(matrix)[0] < 0:
        raise ValueError(
            "the matrix has determinant -1, and RBS gates give only rotations; negate one of its rows"
        )


def _difference(circuit: Circuit, angles: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the inputs' basis vectors after the circuit, and how their outputs differ from the target."""
    found = givens.rotated(circuit.code, np.eye(circuit.wires)[list(circuit.inputs)], angles)
    difference = np.zeros_like(found)
    difference[:, circuit.outputs] = found[:, circuit.outputs] - target.T
    return found, difference


def _largest_error(circuit: Circuit, angles: np.ndarray, target: np.ndarray) -> float:
    return abs(_difference(circuit, angles, target)[1]).max()


def _searched(circuit: Circuit, start: np.ndarray, target: np.ndarray) -> np.ndarray:
    def loss(angles: np.ndarray) -> tuple[float, np.ndarray]:
        found, difference = _difference(circuit, angles, target)
        return (difference**2).sum() / 2, givens.gradients(circuit.code, found, angles, difference)[1]

    options = {"maxiter": _ITERATIONS, "maxcor": 30, "ftol": 1e-15, "gtol": 1e-9}
    return minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
