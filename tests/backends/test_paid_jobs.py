"""Paid jobs, on the runtime's own service, back end, sampler and jobs. Only the server is a stand-in."""

import numpy as np
import pytest
from ibm_quantum_schemas.common import CompressedTensorModel
from ibm_quantum_schemas.executor.version_2_0 import ParamsModel, QuantumProgramResultModel
from qiskit.providers import BackendV2, Options
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.transpiler import Target
from qiskit_ibm_runtime import QiskitRuntimeService
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from qiskit_ibm_runtime.quantum_program.converters.converters_2_0 import quantum_program_from_2_0

from flawlight import InputError
from flawlight.backends import ExpectationTask, get_backend, on_qiskit
from flawlight.backends.providers import key_bits, safe_cause
from flawlight.circuits import Ansatz

TASK = ExpectationTask(Ansatz("ladder", 2, 1), np.linspace(-1, 1, 16).reshape(8, 2), np.ones((1, 1, 2)))
SHOT_ERROR = 0.1  # the standard deviation of <Z> from 100 shots is at most this


class Server:
    """Answers the requests that the runtime's HTTP client would send."""

    _instance = "instance"

    def __init__(self):
        self.results, self.states, self.refusal, self.trouble = {}, {}, None, {}
        self.fake = FakeManilaV2()

    def backend_configuration(self, backend_name):
        return self.fake._load_json(self.fake.conf_filename)

    def backend_properties(self, name, **_):
        return self.fake._load_json(self.fake.props_filename)

    def backend_status(self, name):
        status = {"operational": True, "pending_jobs": 0, "status_msg": "active"}
        return {"backend_name": name, "backend_version": "1", **status}

    def cloud_usage(self):
        return {}

    def program_run(self, backend_name, params, **_):
        if self.refusal:
            raise self.refusal
        program = quantum_program_from_2_0(ParamsModel.model_validate(params))[0]
        data = []
        for item in program.items:
            circuits = [item.circuit.assign_parameters(row) for row in item.circuit_arguments]
            result = (
                BasicSimulator().run(circuits, shots=program.shots, memory=True, seed_simulator=0).result()
            )
            bits = np.array([key_bits(result.get_memory(index)) for index in range(len(circuits))])
            data.append({"results": {"meas": CompressedTensorModel.from_numpy(bits)}, "metadata": {}})
        passed_on = {key: params["quantum_program"][key] for key in ("passthrough_data", "semantic_role")}
        job_id = f"id{len(self.results)}"
        model = QuantumProgramResultModel(data=data, metadata={"chunk_timing": []}, **passed_on)
        self.results[job_id] = model.model_dump_json()
        return {"id": job_id, "backend": backend_name}

    def job_get(self, job_id, **_):
        if job_id in self.trouble:
            raise self.trouble[job_id]
        state = self.states.get(job_id, {"status": "Completed"})
        return {"id": job_id, "state": state, "program": {"id": "executor"}}

    def job_results(self, job_id):
        return "" if job_id in self.states else self.results[job_id]


@pytest.fixture
def server():
    return Server()


@pytest.fixture
def command(server, tmp_path):
    """Run the task as a new process would, with nothing but the folder of jobs kept from before."""

    def command(confirm=True):
        service = object.__new__(QiskitRuntimeService)  # its constructor would log in
        service._channel, service._active_api_client = "ibm_quantum_platform", server
        service._api_clients, service._backend_instance_groups = {"instance": server}, []
        service._backend_configs, service._backends_info_per_instance = {}, {}
        device = service._create_backend_obj("ibmq_manila", "instance", use_fractional_gates=False)
        service.backend = lambda name: device  # it would list the account's devices
        return get_backend(device, 100, confirm=confirm, jobs=tmp_path).run(TASK)

    return command


def is_right(answer):
    return abs(answer - TASK.ideal()).mean() < SHOT_ERROR


def test_a_paid_device_asks_once_splits_jobs_and_resumes_without_paying_twice(server, command, monkeypatch):
    monkeypatch.setattr(on_qiskit, "JOB_SHOTS", 500)
    with pytest.raises(InputError, match="14 circuits of 100 shots were not sent"):
        command(confirm=False)
    assert not server.results
    asked, server.trouble["id1"] = [], ConnectionError("https://host/?auth=SECRET")
    with pytest.raises(InputError, match=r"job id1 .*ConnectionError.* run the command again .*\.id") as stop:
        command(lambda *question: asked.append(question) or True)
    assert "SECRET" not in str(stop.getrepr(style="native"))
    server.trouble.clear()
    answer = command(lambda *question: asked.append(question) or True)
    assert asked == [("ibmq_manila", 14, 100), ("ibmq_manila", 4, 100)]
    assert is_right(answer)
    assert (command(confirm=False) == answer).all()
    assert len(server.results) == 3


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (
            {"status": "Failed", "reason": "The fridge warmed up", "reasonCode": 1517},
            "failed .*1517; The fridge",
        ),
        ({"status": "Cancelled"}, "was cancelled"),
        ({"status": "Completed"}, "has no results"),
    ],
)
def test_a_job_that_will_give_nothing_is_named_with_its_cause_and_sent_anew(server, command, state, message):
    server.states["id0"] = state
    with pytest.raises(InputError, match=f"job id0 on ibmq_manila .*{message}.* send it anew"):
        command()
    assert is_right(command())


def test_a_refused_submission_gives_the_reason_and_no_key(server, command):
    server.refusal = RequestsApiError("403: the plan's time is used up for token=SECRET", 403)
    with pytest.raises(InputError, match=r"did not take the job .*time is used up") as stop:
        command()
    assert "SECRET" not in str(stop.getrepr(style="native"))
    server.refusal = None
    assert is_right(command())


def test_ctrl_c_names_the_queued_job_and_a_vanished_job_is_sent_anew(server, command, caplog):
    server.trouble["id0"] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        command()
    assert "job id0 on ibmq_manila was not cancelled" in caplog.text
    server.trouble["id0"] = RequestsApiError("not found", 404)
    with pytest.raises(InputError, match=r"job id0 .*was not found"):
        command()
    with pytest.raises(InputError, match="not confirmed"):
        command(confirm=False)
    assert is_right(command())


class OtherDevice(BackendV2):
    """Another provider's device, whose first job is interrupted while it waits."""

    max_circuits = 10
    target = Target.from_configuration(["rz", "sx", "cz", "measure"], 2)

    def __init__(self):
        super().__init__(name="other")
        self.simulator, self.jobs = BasicSimulator(), {}

    @classmethod
    def _default_options(cls):
        return Options(shots=1)

    def run(self, circuits, shots):
        job = self.simulator.run(circuits, shots=shots, seed_simulator=0)
        if not self.jobs:
            job.result = lambda: interrupt(job)
        self.jobs[job.job_id()] = job
        return job


def interrupt(job):
    del job.result
    raise KeyboardInterrupt


@pytest.mark.parametrize("can_find", [True, False])
def test_another_providers_device_resumes_after_ctrl_c(can_find, tmp_path, caplog):
    device = OtherDevice()
    if can_find:
        device.retrieve_job = device.jobs.get
    with pytest.raises(KeyboardInterrupt):
        get_backend(device, 100, confirm=True, jobs=tmp_path).run(TASK)
    assert next(iter(device.jobs)) in caplog.text
    assert is_right(get_backend(device, 100, confirm=True, jobs=tmp_path).run(TASK))
    assert (len(device.jobs), "must be sent again" in caplog.text) == ((1, False) if can_find else (2, True))


@pytest.mark.parametrize(
    "text",
    ["Bearer SECRET1", '{"apikey": "SECRET"}', "crn:v1:SECRET::", "https://me:SECRET@proxy", "SECRET" * 7],
)
def test_what_looks_like_an_account_is_kept_out_of_messages(text):
    cause = safe_cause(RuntimeError(f"the token is invalid: {text}"))
    assert ("SECRET" in cause, "the token is invalid" in cause) == (False, True)
