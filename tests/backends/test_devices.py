import math

import numpy as np
import pytest
import torch
from pyquil import Program
from pyquil.simulation import NumpyWavefunctionSimulator
from qiskit import qasm3
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, pauli_error
from test_backends import LOADERS, counted, pyramid_task
from test_transforms import OWN_GATES

from flawlight import InputError
from flawlight.backends import UnaryTask, get_backend
from flawlight.backends.on_qiskit import QiskitBackend
from flawlight.nn import CompoundLinear, OrthoConv3d, OrthoLinear, VariationalCircuit, export, on_backend

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def states(exported):
    """By Qiskit, by its OpenQASM reader and by pyQuil, each with wire k as bit k."""
    quil = NumpyWavefunctionSimulator(exported.program.wires).do_program(
        Program(exported.quil(measure=False))
    )
    read = qasm3.loads(exported.qasm()).remove_final_measurements(inplace=False)
    circuits = exported.qiskit(measure=False), exported.qiskit(measure=False, named_rbs=True), read
    return [*(Statevector(circuit).data for circuit in circuits), quil.wf.T.ravel()]


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize(
    "layer", [OrthoLinear(5, 3, "pyramid"), OrthoLinear(3, 6), OrthoConv3d(1, 4, (1, 2, 2))]
)
def test_exported_orthogonal_layers(layer, loader):
    x = torch.randn((1, 1, 2, 2) if isinstance(layer, OrthoConv3d) else layer.in_features)
    y = (layer(x) / x.norm()).detach().flatten().numpy()
    unary, n = 1 << np.array(layer.circuit.outputs), layer.circuit.wires
    for state in states(export(layer, x, loader=loader)):
        np.testing.assert_allclose(state[unary], y, atol=1e-5)
    for state in states(export(layer, x, loader=loader, signed=True)):
        np.testing.assert_allclose(
            math.sqrt(n) * (abs(state[unary]) ** 2 - abs(state[unary + (1 << n)]) ** 2), y, atol=1e-5
        )


@pytest.mark.parametrize("name", ["dressed", "real-amplitude", "bellman", "ladder", OWN_GATES])
def test_exported_variational_circuits(name):
    layer, x = counted(VariationalCircuit(3, 2, name)), torch.randn(3)
    signs = 1 - 2 * (np.arange(8)[:, None] >> np.arange(3) & 1)
    for state in states(export(layer, x)):
        np.testing.assert_allclose(abs(state) ** 2 @ signs, layer(x).detach(), atol=1e-6)


def test_an_exported_compound_layer_and_its_drawing(tmp_path):
    layer = CompoundLinear(5, 2)
    exported, indices = export(layer, [1, 3]), (1 << np.array(layer.subsets)).sum(axis=1)
    for state in states(exported):
        np.testing.assert_allclose(
            state[indices], layer.weight[:, layer.subsets.index((1, 3))].detach(), atol=1e-6
        )
    assert "RBS" in str(exported.draw())
    exported.draw("mpl", filename=tmp_path / "circuit.png")
    assert (tmp_path / "circuit.png").stat().st_size > 1000
    with pytest.raises(ValueError, match="zero"):
        export(OrthoLinear(2, 2), [0, 0])


def test_v7():
    error, noise = pauli_error([(letter, 0.01 / 3) for letter in "XYZ"] + [("I", 0.99)]), NoiseModel()
    noise.add_all_qubit_quantum_error(error, ["h", "ry"])
    noise.add_all_qubit_quantum_error(error.tensor(error), ["cx"])
    x = (torch.tensor([0.1, -0.2, 0.3, -0.4]).double() * 2 / math.pi).atanh()
    circuit = export(counted(VariationalCircuit(4, 2)), x).qiskit(measure=False)
    circuit.save_probabilities()
    found = (
        AerSimulator(method="density_matrix", noise_model=noise).run(circuit).result().data()["probabilities"]
    )
    z = found @ (1 - 2 * (np.arange(16)[:, None] >> np.arange(4) & 1))
    assert z == pytest.approx([-0.494784, -0.174161, -0.477800, -0.469778], abs=1e-6)


def test_fake_brisbane_keeps_fidelity_and_signs():
    rng, backend = np.random.default_rng(0), get_backend("fake_brisbane", 10_000)
    layer, x = OrthoLinear(8, 8, "pyramid").double(), rng.normal(size=(2, 8))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    y = layer(torch.tensor(x)).detach().numpy()
    task = UnaryTask(layer.circuit, x, layer.angles.detach().numpy()[None], "parallel", signed=False)
    shares = backend.run(task)
    assert ((task.vectors(shares)[0] * abs(y)).sum(axis=1) ** 2 >= 0.97).all()
    assert 0.3 < task.kept(shares).mean() < 0.9
    assert backend.template(task.program)[0].count_ops()["ecr"] >= 2 * (7 + 28)  # nothing was folded away
    with on_backend(layer, backend):
        assert (np.sign(layer(torch.tensor(x)).detach().numpy()) == np.sign(y))[abs(y) > 0.1].all()


def test_readout_error_is_mitigated_for_each_qubit():
    noise = NoiseModel()
    noise.add_readout_error(ReadoutError([[0.98, 0.02], [0.25, 0.75]]), [0])
    layer, x = VariationalCircuit(3, 1), torch.tensor([[1.0, 0.3, -1]])
    errors = []
    for mitigate in (False, True):
        exact = layer(x)
        with on_backend(layer, QiskitBackend(AerSimulator(noise_model=noise), 20_000, mitigate=mitigate)):
            errors.append((layer(x) - exact).abs().max())
    assert errors[0] > 0.3
    assert errors[1] < 0.03


def test_the_noisy_preset_shrinks_expectations_and_wide_layers_are_refused_by_name():
    network = torch.nn.ModuleDict({"wide": OrthoLinear(64, 4), "head": VariationalCircuit(4, 8)})
    x, backend = torch.full((1, 4), 2.0), get_backend("noisy", 20_000)
    exact = network["head"](x)
    with on_backend(network, backend) as binding:
        assert 0.6 < (network["head"](x) / exact).mean() < 0.97
    assert binding.layers == ("head",)
    with (
        pytest.raises(InputError, match="layer wide needs 65 qubits"),
        on_backend(network, backend, layers=["wide"]),
    ):
        pass


def test_equal_tasks_get_fresh_shots():
    backend = get_backend(AerSimulator(), 200)
    assert (backend.run(pyramid_task()) != backend.run(pyramid_task())).any()


def test_qiskits_class_names_are_known_and_only_noise_limits_the_width():
    assert get_backend("FakeManilaV2").name == "fake_manila"
    layer, x = VariationalCircuit(14, 1), torch.full((1, 14), 0.5)
    exact = layer(x)
    with on_backend(layer, AerSimulator(), seed=0):
        assert (layer(x) - exact).abs().max() < 0.06
