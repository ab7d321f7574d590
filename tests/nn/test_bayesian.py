"""`Bayesian` and the low-rank family, against the exact posterior of a linear regression."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.distributions import Laplace, LowRankMultivariateNormal, MultivariateNormal, Normal, kl_divergence
from torch.testing import assert_close

from flawlight.learn import LowRank, Schedule, frozen_copies, learn, load_posterior
from flawlight.nn import Bayesian, OrthoLinear, VariationalCircuit


@pytest.fixture
def regression():
    """Two inputs that nearly repeat each other, and the exact posterior under the prior N(0, 1)."""
    x = torch.randn(40, 1) + 0.25 * torch.randn(40, 2)
    y = x @ torch.tensor([1.0, -0.5]) + torch.randn(40)
    covariance = torch.linalg.inv(x.T @ x + torch.eye(2))
    return x, y, covariance @ x.T @ y, covariance


def moments(posterior, name):
    draws = torch.stack([draw[name].flatten() for draw in posterior.draws(4000)])
    return draws.mean(dim=0), draws.T.cov()


@pytest.mark.parametrize("family", ["mean-field", "low-rank"])
def test_a_loop_of_ones_own_finds_the_posterior(regression, family):
    x, y, mean, covariance = regression
    model = Bayesian(nn.Linear(2, 1, bias=False), family=family, rank=1, start_sd=0.1)
    optimiser = torch.optim.Adam(model.parameters(), 0.05)
    for step in range(2000):
        optimiser.param_groups[0]["lr"] = 0.05 * (1 - step / 2000)
        optimiser.zero_grad()
        ((model(x)[:, 0] - y).square().mean() / 2 + model.kl() / len(x)).backward()
        optimiser.step()
    best = covariance if family == "low-rank" else torch.diag(1 / covariance.inverse().diag())
    found = moments(model.posterior(), "weight")
    assert_close(found[0], mean, atol=0.12, rtol=0)
    assert_close(found[1], best, atol=0.3 * float(best.max()), rtol=0)


def test_learn_finds_the_correlation_and_the_file_keeps_it(regression, tmp_path):
    x, y, _, covariance = regression

    class Objective(nn.Linear):
        def forward(self, x, y):
            return (super().forward(x)[:, 0] - y).square().mean() / 2

    schedule = Schedule(2000, len(x), rate=0.03, rank=1)
    learn(Objective(2, 1, bias=False), [(x, y)], "low-rank", schedule).save(tmp_path / "p.safetensors")
    posterior = load_posterior(tmp_path / "p.safetensors")
    assert isinstance(posterior, LowRank)
    assert_close(moments(posterior, "weight")[1], covariance, atol=0.3 * float(covariance.max()), rtol=0)


def test_the_divergence_is_torchs_for_any_prior():
    priors = {"weight": Normal(torch.tensor([0.5, -1.0]), 0.3)}
    model = Bayesian(nn.Linear(2, 2), priors, "low-rank", rank=2, start_sd=0.2).double()
    mean, sd = torch.cat([model.module.weight.flatten(), model.module.bias]), model.log_sd.exp()
    ours = LowRankMultivariateNormal(mean, (sd * model.factor).T, sd**2)
    centre, scale = torch.tensor([0.5, -1, 0.5, -1, 0, 0]).double(), torch.tensor([0.3] * 4 + [1, 1]).double()
    assert_close(model.kl(), kl_divergence(ours, MultivariateNormal(centre, torch.diag(scale**2))))
    sparse = Bayesian(nn.Linear(2, 1, bias=False), lambda name, value: Laplace(0.0, 0.5), start_sd=0.2)
    exact = kl_divergence(Normal(sparse.module.weight, 0.2), Laplace(0.0, 0.5)).sum()
    assert_close(torch.stack([sparse.kl() for _ in range(1000)]).mean(), exact, atol=0.08, rtol=0)


def test_draws_differ_unless_they_are_fixed_and_threads_do_not_mix_them():
    network, x = nn.Sequential(OrthoLinear(6, 3), VariationalCircuit(3, 2)), torch.randn(4, 6)
    model, exact = Bayesian(network, start_sd=0.1).eval(), network(x)
    assert not torch.equal(model(x), model(x))
    with model.fixed(None):
        assert_close(model(x), exact)
    with model.fixed(3), ThreadPoolExecutor(4) as pool:
        first = model(x)
        assert all(torch.equal(one, first) for one in pool.map(model, [x] * 200))
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        with twin.fixed(3):
            assert torch.equal(twin(x), first)
    assert not torch.equal(first, exact) and torch.equal(network(x), exact)
    assert all(isinstance(one, nn.Parameter) for one in network.parameters())
    assert len(frozen_copies(network, model.posterior().draws(3))) == 3


def test_frozen_parameters_stay_shared_ones_are_drawn_once_and_buffers_are_updated():
    first, second, frozen = nn.Linear(2, 2), nn.Linear(2, 2), nn.Linear(2, 2).requires_grad_(False)
    second.weight = first.weight
    model = Bayesian(nn.Sequential(first, second, frozen, nn.BatchNorm1d(2, affine=False)))
    model(torch.randn(8, 2) + 5)[0, 0].backward()
    (draw,) = model.posterior().draws(1)
    assert len(model.log_sd) == 8 and model.log_sd.grad[:4].all() and first.weight.grad.all()
    assert draw["0.weight"].equal(draw["1.weight"]) and not draw["0.weight"].equal(first.weight)
    assert draw["2.weight"].equal(frozen.weight) and draw["3.running_mean"].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "full"}, "unknown family"),
        ({"prior": 0.1}, "torch distribution"),
        ({"prior": {"weights": Normal(0.0, 1.0)}}, "weight, bias"),
        ({"prior": Normal(torch.zeros(5), 1.0)}, "shape"),
    ],
)
def test_what_cannot_be_learnt_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Bayesian(nn.Linear(2, 2), **options)
