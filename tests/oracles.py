"""Variational circuits in PennyLane, written from their definitions."""

import pennylane as qml


def variational_gates(name, inputs, angles):
    n = angles.shape[1]
    chain = [(i, i + 1) for i in range(n - 1)]
    cnots = {
        "dressed": [pair for start in (0, 1) for pair in chain if pair[0] % 2 == start],
        "real-amplitude": [(j, i) for i in range(n - 1) for j in range(i + 1, n)],
        "bellman": chain,
        "ladder": chain,
    }[name]
    for wire in range(n):
        qml.Hadamard(wire)
        qml.RY(inputs[..., wire], wire)
    for layer in angles:
        if name == "bellman":
            qml.Hadamard(0)
        for pair in cnots:
            qml.CNOT(pair)
        for wire in range(n):
            qml.RY(layer[wire], wire)
        if name == "bellman":
            for pair in reversed(cnots):
                qml.CNOT(pair)
    return [qml.expval(qml.PauliZ(wire)) for wire in range(n)]


GATES = {
    "x": qml.X, "y": qml.Y, "z": qml.Z, "h": qml.H, "s": qml.S, "t": qml.T,
    "cx": qml.CNOT, "cz": qml.CZ, "swap": qml.SWAP,
}  # fmt: skip
ROTATIONS = {
    "rx": qml.RX, "ry": qml.RY, "rz": qml.RZ, "crx": qml.CRX, "cry": qml.CRY, "crz": qml.CRZ,
    "rzz": qml.IsingZZ, "rbs": lambda angle, wires: qml.SingleExcitation(2 * angle, wires),
}  # fmt: skip


def listed_gates(encoding, gates, observables, x, angles):
    """A circuit from the lists that a user gives. The observables have a letter for every wire."""

    def apply(gate, unused):
        if gate[0] == "data":
            ROTATIONS[gate[1]](x[..., gate[-1]], wires=gate[2:-1])
        elif gate[0] in ROTATIONS:
            ROTATIONS[gate[0]](next(unused), wires=gate[1:])
        else:
            GATES[gate[0]](wires=gate[1:])

    if encoding == "paper":
        for wire in range(len(observables[0])):
            qml.Hadamard(wire)
            qml.RY(qml.numpy.pi / 2 * x[..., wire].tanh(), wire)
    for gate in () if encoding == "paper" else encoding:
        apply(gate, None)
    for unused in map(iter, angles):
        for gate in gates:
            apply(gate, unused)
    paulis = {"I": qml.I, "X": qml.X, "Y": qml.Y, "Z": qml.Z}
    return [
        qml.expval(qml.prod(*(paulis[letter](wire) for wire, letter in enumerate(one))))
        for one in observables
    ]
