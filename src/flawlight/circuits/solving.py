"""The angles at which a circuit has a given matrix, found by undoing its gates one at a time."""

import numpy as np
from scipy.linalg import null_space

from flawlight.circuits.circuit import Circuit
from flawlight.circuits.layouts import orthogonal_circuit


def solved_angles(circuit: Circuit, matrix: np.ndarray, is_brick: bool) -> np.ndarray:
    """Return angles for an (outputs, inputs) matrix with orthonormal rows or columns.

    They are exact for a pyramid or a brick, and for a butterfly that can reach the matrix. For other
    circuits they may be only a start for a search, so the caller must check them.
    """
    if is_brick:
        if len(circuit.inputs) < circuit.wires:
            return -_brick_angles(matrix.T)[::-1]  # a widening brick has the same gates, last to first
        return _brick_angles(matrix)
    if circuit.narrows:
        return _peeled_angles(circuit.transposed, matrix.T)[::-1].copy()
    return _peeled_angles(circuit, matrix)


def _peeled_angles(circuit: Circuit, matrix: np.ndarray) -> np.ndarray:
    """Undo the gates from the last to the first, as a QR decomposition does.

    Before a gate, the inputs that it is the first to bring to one of its wires cannot be on that wire.
    Its angle is the one that makes those entries smallest.
    """
    never, columns = len(circuit.gates), np.arange(len(circuit.inputs))
    arrival = np.full(matrix.shape, never)
    arrival[circuit.inputs, columns] = -1
    for gate, (i, j) in enumerate(circuit.gates):
        reached = np.minimum(arrival[i], arrival[j]) < never
        for wire in (i, j):
            arrival[wire, reached & (arrival[wire] == never)] = gate
    rest, angles = matrix.copy(), np.zeros(len(circuit.gates))
    for gate, (i, j) in reversed(list(enumerate(circuit.gates))):
        pair = rest[i] + 1j * rest[j]  # undoing the gate multiplies this by exp(i angle)
        squares = (pair[arrival[j] == gate] ** 2).sum() - (pair[arrival[i] == gate] ** 2).sum()
        angles[gate] = -np.angle(squares) / 2
        _undo(rest, i, j, angles[gate])
    signs = np.zeros(circuit.wires)
    signs[list(circuit.inputs)] = np.copysign(1, rest[circuit.inputs, columns])
    return _with_signs(circuit, angles, signs)


def _brick_angles(matrix: np.ndarray) -> np.ndarray:
    """Zero the lower triangle one diagonal at a time, from the input side and the output side in turn."""
    kept, n = matrix.shape
    rest = np.vstack([null_space(matrix).T, matrix])
    if kept < n and np.linalg.slogdet(rest)[0] < 0:
        rest[0] *= -1
    early, late = {}, {}  # angles by (layer, lower wire)
    for diagonal in range(n - 1):
        for k in range(diagonal + 1):
            if diagonal % 2:
                i = n - 2 - diagonal + k
                late[n - 1 - k, i] = angle = np.arctan2(-rest[i + 1, k], rest[i, k])
                _undo(rest, i, i + 1, angle)
            else:
                i = diagonal - k
                early[k, i] = angle = np.arctan2(-rest[n - 1 - k, i], rest[n - 1 - k, i + 1])
                _undo(rest.T, i, i + 1, -angle)
    signs = np.copysign(1, rest.diagonal())  # they lie between the two sides, and are moved to the inputs
    found = late | {(layer, i): angle * signs[i] * signs[i + 1] for (layer, i), angle in early.items()}
    places = sorted(found)
    angles = _with_signs(orthogonal_circuit(n, n, "brick"), np.array([found[one] for one in places]), signs)
    return angles[[i + 1 >= n - kept - (n - 1 - layer) for layer, i in places]]


def _undo(rows: np.ndarray, i: int, j: int, angle: float) -> None:
    cos, sin = np.cos(angle), np.sin(angle)
    rows[i], rows[j] = cos * rows[i] - sin * rows[j], sin * rows[i] + cos * rows[j]


def _with_signs(circuit: Circuit, angles: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Return angles that also multiply each input by its sign. A sign of 0 marks a wire that is no input.

    Half a turn of a gate negates both its wires, so a minus sign can be passed along a tree of gates until
    it meets another, or a wire that is no input.
    """
    neighbours: list[dict[int, int]] = [{} for _ in signs]
    for gate, (i, j) in enumerate(circuit.gates):
        neighbours[i][j] = neighbours[j][i] = gate
    tree, seen = [], set()
    for root in np.argsort(signs != 0, kind="stable").tolist():
        queue = [] if root in seen else [root]
        seen.add(root)
        for parent in queue:  # breadth first: the list grows as it is walked
            for child in neighbours[parent].keys() - seen:
                seen.add(child)
                queue.append(child)
                tree.append((parent, child))
    negative, half_turns = signs < 0, np.zeros(len(angles), bool)
    for parent, child in reversed(tree):
        half_turns[neighbours[parent][child]] = negative[child]
        negative[parent] ^= negative[child]
    carried = np.zeros(circuit.wires, bool)  # walking back from the outputs, where no wire may be negated
    result = angles + np.pi * half_turns
    for gate, (i, j) in reversed(list(enumerate(circuit.gates))):
        result[gate] *= -1 if carried[i] != carried[j] else 1
        carried[[i, j]] ^= half_turns[gate]
    return result
