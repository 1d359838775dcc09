"""`sample` on models whose posteriors are known, and the saving of fits."""

import _thread
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from simulated import mean, rating_scale, sd

import bayes_rt as brt
from bayes_rt.models.builders import rebuild
from bayes_rt.models.recipe import recipe_of
from bayes_rt.models.record import likelihood_draws, read_record
from bayes_rt.workflow.sampling import runs
from bayes_rt.workflow.sampling.convergence import measure_mixing
from bayes_rt.workflow.sampling.fits import posterior_of
from bayes_rt.workflow.sampling.geometry import Gaussian
from bayes_rt.workflow.sampling.orbits import Orbits
from bayes_rt.workflow.sampling.settings import Settings
from bayes_rt.workflow.sampling.skew import Skew

X = np.column_stack([np.ones(40), np.linspace(100, 104, 40)])
Y = X @ [1, 0.5] + np.random.default_rng(0).normal(size=40)


def regression(prior_sd=10.0):
    with pm.Model(coords={"term": ["level", "slope"]}) as model:
        beta = pm.Normal("beta", 0, prior_sd, dims="term")
        pm.Deterministic("twice", 2 * beta, dims="term")
        pm.Normal("y", X @ beta, 1, observed=Y)
    return model


def two_wells(weight):
    with pm.Model() as model:
        pm.NormalMixture("x", w=pm.Data("w", [weight, 1 - weight]), mu=[-0.6, 0.6], sigma=0.03)
    return model


@pytest.fixture(scope="module")
def pcm_fit():
    return brt.sample(brt.pcm(rating_scale(brt.pcm, 200, 4, 3, seed=1)[0]), random_seed=1)


def test_a_users_model_gets_its_closed_form_posterior():
    fit = brt.sample(regression(), random_seed=1)
    covariance = np.linalg.inv(X.T @ X + np.eye(2) / 100)
    np.testing.assert_allclose(
        (mean(fit, "beta") - covariance @ X.T @ Y) / np.sqrt(np.diag(covariance)), 0, atol=0.06
    )
    np.testing.assert_allclose(sd(fit, "beta"), np.sqrt(np.diag(covariance)), rtol=0.06)
    assert list(az.summary(fit).index) == ["beta[level]", "beta[slope]", "twice[level]", "twice[slope]"]
    np.testing.assert_array_equal(fit.observed_data["y"], Y)
    assert fit.sample_stats["n_steps"].mean() < 8


@pytest.mark.parametrize(("shape", "target_accept"), [(1.5, 0.95), (1.5, None), (40.0, None)])
def test_long_runs_have_no_bias(shape, target_accept):
    """The log of a gamma variable is skewed at shape 1.5, and nearly normal at 40. A target asks for NUTS."""
    with pm.Model() as model:
        pm.Gamma("x", pm.Data("shape", shape), 1.0, shape=2)
    fit = brt.sample(model, draws=20_000, target_accept=target_accept, random_seed=1)
    x = fit.posterior["x"].values
    assert target_accept or fit.sample_stats["n_steps"].mean() < 4
    np.testing.assert_allclose(fit.sample_stats["lp"], (stats.gamma(shape).logpdf(x) + np.log(x)).sum(-1))
    uniform = stats.gamma(shape).cdf(x)
    assert uniform.mean() == pytest.approx(1 / 2, abs=0.004)
    assert uniform.var() == pytest.approx(1 / 12, rel=0.015)


def test_halved_steps_reach_behind_a_wall_without_bias():
    """Steps far too long for the steep side of a log gamma: many trajectories are run again."""
    with pm.Model() as model:
        pm.Gamma("x", 0.8, 1.0, shape=2)
    wide = Orbits(posterior_of(model), Skew.none(2), Gaussian(np.full(2, -1.0), 2 * np.eye(2)), step=1.2)
    chains = wide.draw(np.zeros((4, 2)), 60_000, np.random.default_rng(1), 2, None)
    assert (chains.statistics["n_steps"] > 3).mean() > 0.2
    assert chains.statistics["diverging"].mean() < 1e-3
    uniform = stats.gamma(0.8).cdf(np.exp(chains.rows))
    np.testing.assert_allclose(np.histogram(uniform, 10, (0, 1))[0] / uniform.size, 0.1, atol=0.003)


def test_a_hard_wall_diverges_and_is_never_crossed():
    with pm.Model() as model:
        pm.Potential("wall", pm.math.switch(pm.Normal("x") < 2.5, 0, -np.inf))
    with pytest.warns(brt.ConvergenceWarning, match="diverged"):
        assert brt.sample(model, random_seed=1).posterior["x"].max() < 2.5


def test_steps_that_gain_too_little_give_way_to_nuts(monkeypatch):
    monkeypatch.setattr("bayes_rt.workflow.sampling.orbits._SHORTEST", 0.03)
    monkeypatch.setattr("bayes_rt.workflow.sampling.orbits._LONGEST", 0.05)
    fit = brt.sample(regression(), random_seed=1)
    assert brt.verdict(fit).converged
    assert fit.sample_stats["n_steps"].max() > 2


@given(st.floats(-0.9, 0.9), st.floats(-30, 30))
def test_a_skew_is_undone_and_keeps_the_mass(skew, u):
    bend, u = Skew(np.array([2.0]), np.array([0.7]), np.array([skew])), np.array([u])
    assert bend.from_posterior(bend.to_posterior(u)) == pytest.approx(u, abs=1e-9)
    slope = (bend.to_posterior(u + 1e-5) - bend.to_posterior(u - 1e-5)) / 2e-5
    assert np.exp(bend.log_jacobian(u)) == pytest.approx(slope[0], rel=1e-6)


def test_a_coarser_grid_is_taken_only_where_the_density_stays():
    posterior = posterior_of(brt.gpcm(rating_scale(brt.gpcm, 1500, 25, 2, seed=1)[0], guessing=True))
    run = runs.run_sampler(
        posterior,
        posterior.compiled.recipe.record.data,
        Settings(100, max_draws=100),
        np.random.default_rng(1),
    )
    assert run.posterior.data["grid_resolution"] < 1
    np.testing.assert_allclose(
        run.chains.statistics["lp"].ravel(), posterior.at(run.chains.rows)[0], atol=0.02
    )


def test_the_seed_alone_decides_the_draws():
    first, second, other = (
        brt.sample(regression(), cores=cores, random_seed=seed) for cores, seed in ((1, 5), (2, 5), (2, None))
    )
    assert first.posterior.identical(second.posterior)
    assert not first.posterior.identical(other.posterior)
    assert brt.sample(regression(), random_seed=int(other.attrs["random_seed"])).posterior.identical(
        other.posterior
    )


def test_too_few_draws_are_added_to_or_named():
    fit = brt.sample(regression(), draws=20, random_seed=1)
    assert brt.verdict(fit).converged
    assert fit.posterior.sizes["draw"] > 20
    with pytest.warns(brt.ConvergenceWarning, match="Bulk ESS of (beta|twice)"):
        assert not brt.verdict(brt.sample(regression(), draws=20, max_draws=20, random_seed=1)).converged


def test_a_centred_funnel_has_no_mode_and_does_not_pass():
    with pm.Model() as model:
        pm.Normal("x", 0, pm.math.exp(pm.Normal("v", 0, 3)), shape=5)
    with pytest.warns(brt.ConvergenceWarning):
        fit = brt.sample(model, draws=300, max_draws=600, random_seed=1)
    assert "NOT converged" in fit.attrs["verdict"]


def test_modes_of_comparable_mass_never_pass_and_a_slight_one_is_named():
    with pytest.warns(brt.ConvergenceWarning, match="2 modes of comparable mass"):
        assert brt.verdict(brt.sample(two_wells(0.3), random_seed=1)).multimodal
    fit = brt.sample(two_wells(1e-6), random_seed=1)
    assert fit.posterior["x"].min() > 0
    assert brt.verdict(fit).modes == pytest.approx((0, np.log(1e-6)), abs=0.05)


def test_a_grid_that_is_too_coarse_is_refined():
    data = rating_scale(brt.pcm, 2000, 20, 3, seed=1)[0]
    posterior = posterior_of(brt.pcm(data))
    run = runs.run_sampler(
        posterior.with_data({"grid_resolution": 0.25}),
        data,
        Settings(draws=200, max_draws=200),
        np.random.default_rng(1),
    )
    assert "The integration grid was refined." in run.notes
    points = run.chains.rows[::50]
    assert np.ptp(run.posterior.at(points)[0] - posterior.at(points)[0]) < 0.05


@pytest.mark.parametrize("shift", [0, 0.3])
def test_diagnostics_are_arvizs(shift):
    rng = np.random.default_rng(1)
    draws = np.repeat(
        rng.standard_t(3, (4, 250, 3)).cumsum(1) * 0.05 + rng.normal(size=(4, 250, 3)), 2, axis=1
    )
    draws[0] += shift
    mixing = measure_mixing({"x": draws, "fixed": np.ones((4, 500))})
    data = az.from_dict({"posterior": {"x": draws}})
    assert mixing.r_hat == pytest.approx(float(az.rhat(data)["x"].max()), abs=1e-6)
    assert mixing.ess == pytest.approx(float(az.ess(data)["x"].min()), rel=1e-6)


def test_what_cannot_be_sampled_is_named():
    with pm.Model() as discrete:
        pm.Poisson("k", 3)
    with pm.Model() as impossible:
        pm.HalfNormal("y", pm.HalfNormal("s"), observed=[-1.0])
    with pytest.raises(ValueError, match="discrete"):
        brt.sample(discrete)
    with pytest.raises(ValueError, match="zero or undefined"):
        brt.sample(impossible)
    with pytest.raises(ValueError, match="limit"):
        brt.sample(regression(), draws=10**9)


def test_ctrl_c_returns_no_partial_fit(request):
    # A background job starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    model = regression()
    posterior_of(model)
    threading.Timer(1.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        brt.sample(model, draws=2_000_000)


def test_the_progress_bar_counts_draws(capsys):
    brt.sample(regression(), random_seed=1, progress=True)
    assert "/4200" in capsys.readouterr().err


def test_other_data_and_other_prior_values_compile_nothing():
    known = posterior_of(brt.pcm(rating_scale(brt.pcm, 200, 4, 3, seed=1)[0])).address
    priors = {"difficulty": brt.Prior("Normal", mu=1, sigma=5)}
    assert (
        posterior_of(brt.pcm(rating_scale(brt.pcm, 77, 9, 5, seed=2, missing=0.2)[0], priors=priors)).address
        == known
    )
    first = posterior_of(regression(10.0))
    second = posterior_of(regression(2.0))
    change = stats.norm(0, 2).logpdf([1, 1]).sum() - stats.norm(0, 10).logpdf([1, 1]).sum()
    assert second(np.ones(2))[0] - first(np.ones(2))[0] == pytest.approx(change)


def test_a_builders_model_works_with_pymcs_own_sampler(pcm_fit):
    model = brt.pcm(rating_scale(brt.pcm, 200, 4, 3, seed=1)[0])
    own = pm.sample(model=model, draws=400, tune=300, chains=2, random_seed=1, progressbar=False)
    np.testing.assert_allclose(
        (mean(own, "difficulty") - mean(pcm_fit, "difficulty")) / sd(own, "difficulty"), 0, atol=0.25
    )


def test_saving_is_whole_or_nothing(pcm_fit, tmp_path, monkeypatch):
    path = tmp_path / "fit.nc"
    brt.save(pcm_fit, path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        brt.save(pcm_fit, path)

    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        brt.save(pcm_fit.isel(draw=slice(5), missing_dims="ignore"), path, overwrite=True)
    assert list(tmp_path.iterdir()) == [path]
    assert brt.load(path).identical(pcm_fit)


def test_loading_names_what_is_wrong(pcm_fit, tmp_path):
    future = pcm_fit.copy()
    future.attrs["bayes_rt_format"] = 99
    brt.save(future, tmp_path / "future.nc")
    (tmp_path / "cut.nc").write_bytes((tmp_path / "future.nc").read_bytes()[:5000])
    xr.DataTree.from_dict({"posterior": pcm_fit.posterior.to_dataset()}).to_netcdf(
        tmp_path / "plain.nc", engine="h5netcdf"
    )
    for name, message in {"future": "Upgrade", "cut": "damaged", "plain": "arviz.from_netcdf"}.items():
        with pytest.raises(ValueError, match=message):
            brt.load(tmp_path / f"{name}.nc")


def test_damage_anywhere_in_a_file_is_found(pcm_fit, tmp_path):
    brt.save(pcm_fit, path := tmp_path / "fit.nc")
    with h5py.File(path) as file:
        assert file["posterior/difficulty"].fletcher32
    whole = path.read_bytes()
    for start in [*range(0, len(whole), 4096), len(whole) - 4096]:
        block = whole[start : start + 4096]
        if any(block) and block != whole[-len(block) :][-48:]:
            path.write_bytes(whole[:start] + bytes(len(block)) + whole[start + 4096 :])
            with pytest.raises(ValueError, match="damaged"):
                brt.load(path)


def test_a_file_that_another_program_rewrote_opens(pcm_fit, tmp_path):
    brt.save(pcm_fit, tmp_path / "fit.nc")
    fewer = xr.load_datatree(tmp_path / "fit.nc").isel(draw=slice(100), missing_dims="ignore")
    fewer.to_netcdf(tmp_path / "fewer.nc")
    assert brt.load(tmp_path / "fewer.nc").identical(fewer)
    with h5py.File(tmp_path / "fit.nc", "a") as file:
        file.attrs["note"] = "checked"
    assert brt.load(tmp_path / "fit.nc").attrs["note"] == "checked"


FIXTURES = sorted((Path(__file__).parents[1] / "fixtures").glob("format_1_*.nc"))


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_a_fit_saved_in_format_1_opens_whole(path):
    """The fixtures are never made again. The density that they stored must come out of the rebuilt model."""
    fit = brt.load(path)
    assert fit.attrs["bayes_rt_format"] == 1
    family, record = recipe_of(rebuild(fit)).family, read_record(fit)
    pointwise = family.log_likelihood(record.data, likelihood_draws(fit, 1))
    assert pointwise.sum() == pytest.approx(fit.attrs["first_log_likelihood"], abs=1e-4)
    assert isinstance(brt.verdict(fit).converged, bool)


def test_a_fit_saved_in_format_1_opens_in_plain_arviz():
    code = (
        "import sys, arviz as az; print([len(az.summary(az.from_netcdf(path))) for path in sys.argv[1:]], "
        "'bayes_rt' in sys.modules)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", code, *FIXTURES], capture_output=True, text=True, check=True
    ).stdout
    assert printed == f"{[len(az.summary(brt.load(path))) for path in FIXTURES]} False\n"
    assert len(FIXTURES) == 8
