import copy
import random
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from flawlight import InputError, VolumeDetector
from flawlight.learn import Method, Schedule, frozen_copies, learn, load_posterior, pruned_share
from flawlight.learn.gaussian import gaussian_kl
from flawlight.nn import DropoutSite, OrthoLinear

NOISE = 2.0


class Regression(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, x, y):
        return ((self.network(x) - y) / NOISE).square().sum(dim=1).mean() / 2


def linear(generator):
    layer = nn.Linear(3, 1, bias=False)
    nn.init.normal_(layer.weight, generator=generator)
    return Regression(layer)


@pytest.fixture(scope="module")
def problem():
    """Correlated inputs and few of them, so that the prior and the covariance both matter."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((24, 3)) @ np.array([[1, 0.7, 0], [0, 0.7, 0], [0, 0, 0.5]])
    y = x @ [2.0, -1.0, 3.0] + NOISE * rng.standard_normal(24)
    precision = x.T @ x / NOISE**2 + np.eye(3)
    batch = torch.tensor(x, dtype=torch.float32), torch.tensor(y[:, None], dtype=torch.float32)
    return batch, np.linalg.solve(precision, x.T @ y / NOISE**2), precision


def test_variational_inference_finds_the_closed_form_posterior(problem):
    """The best mean-field Gaussian has the true mean, and variances of 1 over the precision's diagonal."""
    batch, mean, precision = problem
    posterior = learn(linear, lambda rng: batch, "bayesian", Schedule(6000, observations=24, rate=0.01))
    assert posterior.mean["network.weight"][0].numpy() == pytest.approx(mean, abs=0.06)
    assert posterior.sd["network.weight"][0].numpy() == pytest.approx(np.diag(precision) ** -0.5, rel=0.08)
    draws = np.array([state["network.weight"][0] for state in posterior.draws(4000)])
    assert draws.std(axis=0) == pytest.approx(np.diag(precision) ** -0.5, rel=0.1)


def test_langevin_dynamics_samples_the_closed_form_posterior(problem):
    batch, mean, precision = problem
    posterior = learn(linear, lambda rng: batch, "langevin", Schedule(24_000, 24, rate=0.5, samples=3000))
    draws = np.array([state["network.weight"][0] for state in posterior.states])
    covariance = np.linalg.inv(precision)
    sd = np.sqrt(np.diag(covariance))
    assert (draws.mean(axis=0) - mean) / sd == pytest.approx(0, abs=0.3)
    assert draws.std(axis=0) == pytest.approx(sd, rel=0.15)
    assert np.corrcoef(draws.T) == pytest.approx(covariance / np.outer(sd, sd), abs=0.15)


def test_the_kl_term_is_torchs():
    mean, log_sd = torch.randn(2, 50, dtype=torch.float64)
    normal = torch.distributions.Normal
    expected = torch.distributions.kl_divergence(normal(mean, log_sd.exp()), normal(0.0, 1.0)).sum()
    torch.testing.assert_close(gaussian_kl(mean, log_sd, torch.zeros(0, len(mean))), expected)


def test_the_laplace_prior_prunes_the_gates_that_are_not_needed():
    target = OrthoLinear(8, 8)
    target.angles.data = torch.tensor([0.0, 0.9, 0, 0, 0, 0, -0.7, 0, 0, 0, 0, 0.5])

    def build(generator):
        layer = OrthoLinear(8, 8)
        nn.init.normal_(layer.angles, std=0.3, generator=generator)
        return Regression(layer)

    x = torch.randn(200, 8)
    batch = x, target(x).detach()
    posterior = learn(build, lambda rng: batch, "laplace", Schedule(800, 1e5, rate=0.02, sparsity=0.01))
    assert pruned_share(posterior) == 0.75
    first, second = (state["network.angles"] for state in posterior.draws(2))
    assert ((first != second) == (target.angles != 0)).all()
    torch.testing.assert_close(first, target.angles.detach(), atol=0.05, rtol=0)


@pytest.mark.parametrize(
    ("method", "count"),
    [("point", 1), ("bayesian", 8), ("dropout", 8), ("ensemble", 4), ("langevin", 8), ("laplace", 8)],
)
def test_each_method_gives_distinct_draws_that_survive_storage(problem, method, count, tmp_path):
    def build(generator):
        return Regression(nn.Sequential(OrthoLinear(3, 64), DropoutSite(64), nn.Linear(64, 1)))

    posterior = learn(build, lambda rng: problem[0], method, Schedule(40, 24))
    posterior.save(tmp_path / "posterior")
    outputs = [
        [float(draw(*problem[0])) for draw in frozen_copies(build(None), one.draws(8))]
        for one in (posterior, load_posterior(tmp_path / "posterior"))
    ]
    assert outputs[0] == outputs[1]
    assert len(set(outputs[0])) == count


class Awkward(nn.Module):
    """Has a frozen layer, a shared layer, a tied weight, a bare parameter, and buffers of both kinds."""

    def __init__(self):
        super().__init__()
        self.frozen = OrthoLinear(3, 4).requires_grad_(False)
        self.first = self.again = nn.Linear(4, 4)
        self.tied, self.norm, self.site = nn.Linear(4, 4), nn.BatchNorm1d(4), DropoutSite(4)
        self.tied.weight, self.bare = self.first.weight, nn.Parameter(torch.randn(4))
        self.register_buffer("scale", torch.tensor(0.5), persistent=False)

    def forward(self, x, y):
        hidden = self.tied(self.again(self.site(self.norm(self.first(self.frozen(x))))))
        return (self.scale * hidden @ self.bare - y[:, 0]).square().mean()


@pytest.mark.parametrize("method", get_args(Method))
def test_frozen_and_shared_parameters_and_buffers(problem, method, tmp_path):
    model, loader = Awkward(), DataLoader(TensorDataset(*problem[0]), batch_size=8, shuffle=True)
    before = copy.deepcopy(model.state_dict())
    learn(model, loader, method, Schedule(12, 24, members=2)).save(tmp_path / "posterior")
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)
    assert isinstance(model.first.weight, nn.Parameter)
    states = load_posterior(tmp_path / "posterior").draws(2)
    for state, draw in zip(states, frozen_copies(Awkward(), states), strict=True):
        assert state["first.weight"].equal(state["again.weight"]) and draw.tied.weight.equal(
            state["first.weight"]
        )
        assert draw.frozen.angles.equal(model.frozen.angles)
        assert not draw.first.weight.equal(model.first.weight)
        assert draw.norm.num_batches_tracked == 12


def test_the_seed_fixes_everything_and_the_global_generators_are_left_alone(problem):
    def build(generator):
        return Regression(nn.Sequential(OrthoLinear(3, 8), nn.Dropout(), nn.Linear(8, 1)))

    def batches(rng):
        return {"x": problem[0][0] + np.random.normal() + random.random(), "y": problem[0][1]}

    found = []
    for seed in (0, 0, 1):
        torch.rand(1), np.random.normal(), random.random()
        before = torch.get_rng_state(), random.getstate()
        found.append(learn(build, batches, "bayesian", Schedule(5, 24), seed).mean["network.2.weight"])
        assert torch.get_rng_state().equal(before[0]) and random.getstate() == before[1]
    assert (found[0].equal(found[1]), found[0].equal(found[2])) == (True, False)


@pytest.mark.parametrize("given", [lambda model: model, lambda model: lambda _: copy.deepcopy(model)])
def test_an_ensemble_of_a_built_model_has_independent_members(problem, given):
    states = learn(given(Awkward()), [problem[0]], "ensemble", Schedule(2, 24)).states
    for name in ("first.weight", "bare"):  # two steps move nothing by more than 0.006
        assert torch.stack([state[name] for state in states]).std(dim=0).mean() > 0.1


def test_a_dropout_site_finds_the_features_of_a_sequence():
    site = DropoutSite(3)
    site.keep[0] = 0
    assert site(torch.ones(2, 5, 3)).sum(dim=(0, 1)).tolist() == [0, 10, 10]
    assert site(torch.ones(2, 3, 5)).sum(dim=(0, 2)).tolist() == [0, 10, 10]
    with pytest.raises(ValueError, match="dim=-1"):
        site(torch.ones(2, 3, 3))
    site.dim = -1
    assert site(torch.ones(2, 3, 3)).sum(dim=(0, 1)).tolist() == [0, 6, 6]


def test_a_posterior_and_a_detector_are_not_taken_for_each_other(problem, tmp_path):
    learn(linear, [problem[0]], "point", Schedule(1, 24)).save(tmp_path / "posterior")
    with pytest.raises(InputError, match="is a posterior"):
        VolumeDetector.load(tmp_path / "posterior")
    with pytest.raises(InputError, match="is a model of scans"):
        load_posterior(Path(__file__).parents[1] / "data" / "model-1.safetensors")


def test_what_cannot_be_learnt_is_refused(problem):
    for model, batches, method, message in (
        (Awkward().requires_grad_(False), [problem[0]], "point", "nothing to learn"),
        (Awkward(), iter([problem[0]]), "point", "ran out"),
        (Awkward(), [problem[0]], "bayes", "unknown method"),
        (nn.Linear(3, 1), [problem[0][0]], "point", "must return its loss"),
    ):
        with pytest.raises(ValueError, match=message):
            learn(model, batches, method, Schedule(2, 24))


def test_a_boosted_parameter_learns_that_much_faster():
    class Sum(torch.nn.Module):
        def __init__(self):
            super().__init__()
            for one in ("angles", "bias"):
                self.register_parameter(one, torch.nn.Parameter(torch.zeros(2)))

        def forward(self, _):
            return sum(one.sum() for one in self.parameters())

    (state,) = learn(
        Sum(), [torch.zeros(1)], "point", Schedule(3, 1, boost=lambda name: 1 if "angles" in name else 5)
    ).draws(1)
    assert (state["bias"] / state["angles"]).tolist() == pytest.approx([5, 5])


def test_divergence_is_an_error_and_not_a_model(problem):
    x, y = problem[0]
    with pytest.raises(FloatingPointError, match="diverged"):
        learn(linear, lambda rng: (x, y * np.nan), "point", Schedule(5, 24))


@pytest.mark.parametrize(("target", "is_cut_short"), [(0.5, True), (1000.0, False)])
def test_training_ends_early_only_once_the_held_out_loss_has_stopped_falling(target, is_cut_short):
    class Mean(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.value = torch.nn.Parameter(torch.zeros(1))

        def forward(self, data):
            return (data - self.value).square().mean() + 1

    batch, steps, told = (torch.tensor([target]),), [], []
    schedule = Schedule(steps=2000, observations=1, rate=0.1)
    posterior = learn(
        lambda _: Mean(),
        lambda _: steps.append(1) or batch,
        "point",
        schedule,
        0,
        lambda *at: told.append(at),
        [batch],
    )
    assert (len(steps) < 2000, told[-1][1:]) == (is_cut_short, (2000, 2000))
    assert (float(posterior.draws(1)[0]["value"]) == pytest.approx(target, abs=0.01)) == is_cut_short


def test_the_laplace_prior_covers_parameters_of_any_name_and_saving_names_force(tmp_path):
    class Mean(nn.Module):
        def __init__(self):
            super().__init__()
            self.centre = nn.Parameter(torch.full((4,), 0.5))

        def forward(self, y):
            return (self.centre - y).square().sum() / 2

    schedule = Schedule(200, 1e4, rate=0.03, sparsity=0.1)
    posterior = learn(Mean(), [torch.tensor([0, 0.01, 1, 0])], "laplace", schedule)
    assert posterior.draws(1)[0]["centre"].nonzero().tolist() == [[2]]
    assert pruned_share(posterior) == 0.75
    posterior.save(tmp_path / "posterior")
    with pytest.raises(InputError, match="pass force=True"):
        posterior.save(tmp_path / "posterior")
