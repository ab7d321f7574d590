"""The native simulator of the noisy back end, and image models that are fitted for a back end."""

import numpy as np
import pytest
import torch
from qiskit.quantum_info import DensityMatrix
from sklearn.metrics import roc_auc_score
from test_images import shapes
from test_transforms import OWN_GATES

from flawlight import ImageDetector, InputError
from flawlight.backends import get_backend
from flawlight.circuits import Ansatz
from flawlight.circuits.programs import variational_program
from flawlight.nn import VariationalCircuit, simulated_noise
from flawlight.nn.noise import noisy_density_matrices, noisy_expectations

pytestmark = pytest.mark.filterwarnings("ignore:the sound images")


@pytest.mark.parametrize(
    ("name", "qubits", "depth"),
    [("dressed", 8, 8), ("real-amplitude", 3, 2), ("bellman", 4, 2), ("ladder", 1, 2), (OWN_GATES, 3, 2)],
)
def test_the_density_matrix_and_expectations_are_aers(name, qubits, depth):
    ansatz, backend = Ansatz.of(name, qubits, depth), get_backend("noisy")
    inputs, angles = torch.randn(1, qubits), 0.5 * torch.randn(ansatz.shape)
    circuit = backend.template(variational_program(ansatz))[0].remove_final_measurements(inplace=False)
    row = torch.cat([inputs[0], angles.flatten()]).numpy()
    circuit.assign_parameters({one: row[one.index] for one in circuit.parameters}, inplace=True)
    circuit.save_density_matrix()
    aers = DensityMatrix(
        backend.device.run(circuit, method="density_matrix").result().data()["density_matrix"]
    )
    assert aers.purity().real < 0.999
    ours = noisy_density_matrices(ansatz, inputs, angles)[0]
    np.testing.assert_allclose(ours, aers.reverse_qargs().data, atol=1e-5)
    z = [aers.probabilities([wire]) @ [1, -1] for wire in range(qubits)]
    np.testing.assert_allclose(noisy_expectations(ansatz, inputs, angles)[0], z, atol=1e-5)


def test_gradients_pass_through_the_noise_and_what_cannot_run_is_refused():
    layer, x = VariationalCircuit(3, 2, OWN_GATES).double(), torch.randn(2, 3).double().requires_grad_()
    with simulated_noise(layer):
        assert torch.autograd.gradcheck(
            lambda angles, x: torch.func.functional_call(layer, {"angles": angles}, x), (layer.angles, x)
        )
    with pytest.raises(InputError, match="no VariationalCircuit"), simulated_noise(torch.nn.Linear(2, 2)):
        pass
    with (
        pytest.raises(InputError, match="20 qubits need"),
        simulated_noise(wide := VariationalCircuit(20, 1)),
    ):
        wide(torch.ones(1, 20))


def test_a_model_fitted_for_a_back_end_keeps_its_false_alarm_rate_there(tmp_path):
    options = {"qubits": 4, "method": "point", "pretraining": 0, "epochs": 6, "false_alarms": 0.1}
    ImageDetector(**options).fit(shapes(80, 0), shots=300).save(tmp_path / "model")
    detector, images = (
        ImageDetector.load(tmp_path / "model"),
        np.concatenate([shapes(100, 1), shapes(20, 2, True)]),
    )
    there, elsewhere = (detector.score(images, shots=shots) for shots in (300, 301))
    assert (there.summary["false_alarm_rate"], elsewhere.summary["false_alarm_rate"]) == (0.1, None)
    flagged = there.table["is_anomaly"].to_numpy()
    assert flagged[:100].mean() < 0.25 < elsewhere.table["is_anomaly"][:100].mean()
    assert flagged[100:].all()
    assert detector.score(images[:4], shots=300, circuits=2).summary["false_alarm_rate"] is None
    with pytest.raises(InputError, match="linear head has no circuit"):
        ImageDetector(head="linear").fit(images, shots=10, progress=lambda *_: pytest.fail("it started"))


def test_a_model_trained_through_noise_scores_on_aer_and_exactly():
    detector = ImageDetector(qubits=2, method="point", pretraining=0, epochs=3, noise=True)
    detector.fit(shapes(16, 0), backend="noisy", shots=1000)
    images = np.concatenate([shapes(4, 1), shapes(4, 2, ring=True)])
    noisy, exact = detector.score(images, backend="noisy", shots=1000), detector.score(images)
    assert noisy.summary["false_alarm_rate"] == exact.summary["false_alarm_rate"]
    assert [roc_auc_score(np.arange(8) >= 4, one.scores) for one in (noisy, exact)] == [1, 1]


def test_the_command_fits_for_a_back_end(run):
    np.save("sound.npy", shapes(16, 0))
    options = "--qubits", 2, "--method", "point", "--epochs", 1, "--backend-shots", 200
    assert "--backend shots --shots 200" in run("images", "fit", "sound.npy", "--out", "model", *options)[1]
    output = run("images", "score", "sound.npy", "--model", "model", "--out", "out", "--shots", 200)[1]
    assert "at a false-alarm rate of" in output
