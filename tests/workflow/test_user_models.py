"""Models that no builder made: each gets its exact answer, or an error that names the cause."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.sparse
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms
from scipy import sparse, stats
from simulated import mean, rating_scale, sd

import bayes_rt as brt
from bayes_rt.workflow.normalisation import check_normalised, check_simulable
from bayes_rt.workflow.sampling.fits import posterior_of

X, Y = np.array([1.0, 2.0, 3.0]), np.array([[1.0, 2.5, 2.0], [-1.0, 0.0, -2.0]])
RING = np.roll(np.eye(5), 1, 0) + np.roll(np.eye(5), -1, 0)


def test_named_axes():
    with pm.Model(coords={"group": ["a", "b"], "dose": range(3)}) as model:
        x = pmd.Data("x", X, dims=("dose",))
        slope = pmd.Normal("slope", 0, 1, dims=("group",))
        pmd.HalfNormal("unused", 1)
        pmd.Deterministic("line", (slope * x).transpose("dose", "group"))
        pmd.Normal("y", slope * x, 1, observed=pmd.as_xtensor(Y, dims=("group", "dose")))
    fit = brt.sample(model, random_seed=1)
    np.testing.assert_allclose(mean(fit, "slope"), Y @ X / 15, atol=0.02)
    np.testing.assert_allclose(sd(fit, "slope"), 15**-0.5, rtol=0.05)
    np.testing.assert_allclose(mean(fit, "line"), np.outer(X, mean(fit, "slope")))
    assert fit.posterior["line"].dims == ("chain", "draw", "dose", "group")
    exact = stats.multivariate_normal(cov=np.outer(X, X) + np.eye(3)).logpdf(Y).sum()
    assert brt.marginal_likelihood(model, random_seed=1).log_value == pytest.approx(exact, abs=0.03)
    posterior, point = posterior_of(model), np.array([0.5, 0.1, 0.0])
    change = stats.norm(np.outer(point[:2], 2 * X)).logpdf(-Y) - stats.norm(np.outer(point[:2], X)).logpdf(Y)
    swapped = posterior.with_data({"x": 2 * X, "y": -Y})
    assert swapped(point)[0] - posterior(point)[0] == pytest.approx(change.sum())
    assert brt.posterior_check(fit, model=model, random_seed=1).passed


def test_swapped_observations_leave_an_equal_constant_alone():
    with pm.Model() as model:
        y = pm.Normal("y", np.zeros(60), pm.HalfNormal("s"), observed=np.zeros(60))
        pm.Potential("extra", y.sum() + pt.as_tensor(np.zeros(60)).sum())
    values = np.linspace(0, 1, 60)
    exact = stats.norm.logpdf(values).sum() + stats.halfnorm.logpdf(1) + values.sum()
    assert posterior_of(model).with_data({"y": values})(np.zeros(1))[0] == pytest.approx(exact)


def test_labels_that_are_tuples_or_of_mixed_kinds(tmp_path):
    with pm.Model(coords={"cell": [("a", 1), ("a", 2)], "mixed": ["x", 2]}) as model:
        pm.Normal("x", dims=("cell", "mixed"))
    brt.save(brt.sample(model, random_seed=1), tmp_path / "fit.nc")
    fit = brt.load(tmp_path / "fit.nc")
    assert list(fit.posterior["cell"].values) == ["a, 1", "a, 2"]
    assert list(fit.posterior["mixed"].values) == ["x", "2"]
    assert len(brt.population_table(fit)) == 4


def sparse_regression(matrix):
    with pm.Model() as model:
        beta = pm.Normal("beta", shape=5)
        pm.Normal(
            "y", pytensor.sparse.structured_dot(matrix, beta[:, None])[:, 0], 1, observed=np.arange(5.0)
        )
    return model


@pytest.mark.parametrize("kind", [pytensor.sparse.as_sparse_variable, pytensor.shared])
def test_sparse_matrices(kind):
    point = np.linspace(-1, 1, 5)
    for matrix in (RING, RING * np.arange(5)):
        value, gradient = posterior_of(sparse_regression(kind(sparse.csr_matrix(matrix))))(point)
        residuals = np.arange(5) - matrix @ point
        assert value == pytest.approx(stats.norm.logpdf([point, residuals]).sum())
        np.testing.assert_allclose(gradient, matrix.T @ residuals - point)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix])
def test_a_conditional_autoregression_samples_but_has_no_marginal_likelihood(kind):
    with pm.Model() as model:
        pm.Normal("y", pm.CAR("field", np.zeros(5), kind(RING), 0.8, 2.0), 1, observed=np.arange(5.0))
    covariance = np.linalg.inv(2 * (2 * np.eye(5) - 0.8 * RING) + np.eye(5))
    np.testing.assert_allclose(
        mean(brt.sample(model, random_seed=1), "field"), covariance @ np.arange(5), atol=0.04
    )
    check_simulable(model)
    with pytest.raises(ValueError, match="constant out of the density of field"):
        brt.marginal_likelihood(model)


def with_transform(family, transform, **parameters):
    with pm.Model() as model:
        family("x", **parameters, default_transform=transform, shape=2)
    return model


@pytest.mark.parametrize(
    ("family", "transform", "parameters"),
    [
        (pm.HalfNormal, transforms.Interval(0.0, 1.0), {}),
        (pm.HalfNormal, transforms.Interval(0.1, None), {}),
        (pm.Gamma, transforms.logodds, {"alpha": 2, "beta": 1}),
        (pm.Uniform, transforms.Interval(0.0, 1.0), {"lower": 0, "upper": 2}),
        (pm.Normal, transforms.log_exp_m1, {}),
        (pm.Normal, transforms.ordered, {}),
        (pm.Normal, transforms.simplex, {}),
        (pm.Normal, transforms.ZeroSumTransform([-1]), {}),
    ],
)
def test_a_transform_that_cuts_a_prior_is_refused(family, transform, parameters):
    with pytest.raises(ValueError, match=r"transform of x .* cuts its prior"):
        brt.marginal_likelihood(with_transform(family, transform, **parameters))


@pytest.mark.parametrize(
    ("family", "transform", "parameters"),
    [
        (pm.HalfNormal, transforms.Interval(0.0, None), {}),
        (pm.HalfNormal, transforms.log_exp_m1, {}),
        (pm.Beta, transforms.Interval(0.0, 1.0), {"alpha": 2, "beta": 3}),
        (pm.Uniform, transforms.logodds, {}),
    ],
)
def test_a_transform_that_keeps_the_support_integrates_to_one(family, transform, parameters):
    found = brt.marginal_likelihood(with_transform(family, transform, **parameters), random_seed=1)
    assert found.log_value == pytest.approx(0, abs=0.04)


def test_densities_without_an_integral_are_found_inside_others():
    with pm.Model() as walk:
        pm.GaussianRandomWalk("x", init_dist=pm.Flat.dist(), steps=3)
    with pm.Model() as circle:
        pm.VonMises("x", 0, 1)
    with pm.Model() as nested:
        pm.Uniform("x", 0, pm.TruncatedNormal("top", 1, 1, lower=0.5))
        pm.Dirichlet("shares", [1.0, 2.0])
    for model, message in ((walk, "improper"), (circle, "circular")):
        with pytest.raises(ValueError, match=message):
            check_normalised(model)
    check_normalised(nested)


def test_single_precision_and_random_densities_are_refused():
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as single:
        pm.Normal("x")
    with pytest.raises(ValueError, match="floatX"):
        brt.sample(single)
    with pm.Model() as batched:
        batch = pm.Minibatch(pt.as_tensor(np.arange(9.0)), batch_size=3)
        pm.Normal("y", pm.Normal("x"), observed=batch, total_size=9)
    with pytest.raises(ValueError, match="Minibatch"):
        brt.sample(batched)


@pytest.mark.parametrize("value", [np.nan, 0.5, 257])
def test_set_data_cannot_turn_a_value_into_another_score(value):
    model = brt.pcm(rating_scale(brt.pcm, 20, 3, 3, seed=1)[0])
    scores = model["responses"].get_value().astype(float)
    pm.set_data({"responses": scores[::-1]}, model=model)
    np.testing.assert_array_equal(model["responses"].get_value(), scores[::-1])
    scores[0, 0] = value
    with pytest.raises(ValueError, match=f"cannot stand for {value}"):
        pm.set_data({"responses": scores}, model=model)
