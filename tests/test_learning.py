import numpy as np
import pytest
import torch
from torch import nn

from flawlight.learn import Schedule, frozen_copies, learn, pruned_share
from flawlight.learn.learners import gaussian_kl
from flawlight.learn.posteriors import from_arrays, to_arrays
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
    torch.testing.assert_close(gaussian_kl(mean, log_sd), expected)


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
def test_each_method_gives_distinct_draws_that_survive_storage(problem, method, count):
    def build(generator):
        return Regression(nn.Sequential(OrthoLinear(3, 64), DropoutSite(64), nn.Linear(64, 1)))

    posterior = learn(build, lambda rng: problem[0], method, Schedule(40, 24))
    outputs = [
        [float(draw(*problem[0])) for draw in frozen_copies(build(None), one.draws(8))]
        for one in (posterior, from_arrays(to_arrays(posterior)))
    ]
    assert outputs[0] == outputs[1]
    assert len(set(outputs[0])) == count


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
