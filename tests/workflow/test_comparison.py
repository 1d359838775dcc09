import json
import math
import re
from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from joint_data import joint_data
from scipy import stats

import bayes_rt as brt
from bayes_rt.models.builders import rebuild
from bayes_rt.models.recipe import recipe_of
from bayes_rt.models.record import likelihood_draws
from bayes_rt.workflow.evidence import cross_validation
from bayes_rt.workflow.evidence.cross_validation import CrossValidation, importance_sampled, refitted
from bayes_rt.workflow.evidence.maximum_likelihood import maximum_likelihood


def fitted(model, draws=300):
    return brt.sample(model, draws=draws, random_seed=1)


def responses(scores):
    frame = pd.DataFrame(scores).add_prefix("Q")
    return brt.Responses.from_wide(frame, scores="Q*", categories=list(range(int(np.nanmax(scores)) + 1)))


def rasch_scores(persons=200, items=5):
    rng = np.random.default_rng(1)
    logits = 1.5 * rng.normal(size=(persons, 1)) + np.linspace(-1, 1, items)
    return (rng.logistic(size=logits.shape) < logits).astype(float)


@pytest.fixture(scope="module")
def regression():
    """A mixed model with known variances and one far outlier, whose every fold has a closed form."""
    rng = np.random.default_rng(1)
    trials = brt.latin_square(subjects=8, items=6, conditions={"x": [-0.5, 0.5]}).frame.astype({"x": float})
    trials.loc[0, "x"] = 12.0
    trials["y"] = rng.normal(size=8)[trials["subj"] - 1] + rng.normal(size=48) + 8 * (trials.index == 0)
    wide = brt.Prior("Normal", mu=0, sigma=3)
    priors = {"Intercept": wide, "x": wide, "sigma": 1, "sd": 1}
    model = brt.mixed_model("y ~ x + (1|subj)", trials, family="normal", priors=priors)
    matrix = np.column_stack([np.ones(48), trials["x"]])
    subjects = trials["subj"].to_numpy()
    noise = np.eye(48) + (subjects[:, None] == subjects)
    y = trials["y"].to_numpy()
    precision = np.linalg.inv(noise + 9 * matrix @ matrix.T)
    exact = stats.norm.logpdf(precision @ y / np.diag(precision), scale=np.diag(precision) ** -0.5)
    weighted = np.linalg.solve(noise, matrix).T
    best = matrix @ np.linalg.solve(weighted @ matrix, weighted @ y)
    return fitted(model, 1000), exact, stats.multivariate_normal(best, noise).logpdf(y)


def test_cross_validation_and_the_maximum_match_their_closed_forms(regression):
    fit, exact, highest = regression
    row = brt.compare({"model": fit}).loc["model"]
    assert row["max_pareto_k"] > 0.7
    assert row["method"] == "PSIS-LOO, K-fold for 1 trial (K = 1)"
    assert (row["unit"], row["n"], row["n_parameters"], row["note"]) == ("trial", 48, 2, "")
    assert row["elpd"] == pytest.approx(exact.sum(), abs=0.5)
    assert row["se"] == pytest.approx(math.sqrt(48) * exact.std(), rel=0.1)
    assert row["max_log_likelihood"] == pytest.approx(highest, abs=1e-5)
    assert row["SABIC"] == pytest.approx(-2 * highest + 2 * math.log(50 / 24))


def test_without_refits_a_high_pareto_k_is_reported(regression):
    row = brt.compare({"model": regression[0]}, max_refits=0).loc["model"]
    assert row["method"] == "PSIS-LOO"
    assert "Pareto k is too high for 1 trial" in row["note"]


def test_refits_without_persons_agree_with_importance_sampling():
    data = responses(rasch_scores(60))
    fit = fitted(brt.pcm(data, covariates=pd.DataFrame({"age": np.linspace(-1, 1, 60)})), 1000)
    model = rebuild(fit)
    terms = recipe_of(model).family.log_likelihood(data, likelihood_draws(fit))
    smoothed = importance_sampled(terms.__getitem__, len(terms))
    # The persons for whom leaving out matters most.
    chosen = np.argsort(terms.var(0))[-2:]
    unknown = CrossValidation(np.full(60, np.nan), smoothed.pareto_k, chosen)
    exact = refitted(unknown, model, 10, 1, np.random.default_rng(1))
    assert exact.n_folds == 2 and not len(exact.doubtful)
    np.testing.assert_allclose(exact.elpd[chosen], smoothed.elpd[chosen], atol=0.1)
    assert (np.log(np.exp(terms).mean(0))[chosen] - exact.elpd[chosen] > 0.15).all()


@given(st.integers(1, 12), st.integers(1, 3000), st.integers(1, 5000))
def test_chunks_and_the_spill_to_disk_change_nothing(n_units, chunk, in_memory):
    terms = -1000 - np.random.default_rng(n_units).normal(size=(200, n_units)) ** 2 / 5
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cross_validation, "_CHUNK", chunk)
        patch.setattr(cross_validation, "_IN_MEMORY", in_memory)
        result = importance_sampled(terms.__getitem__, 200)
    expected = cross_validation.array_stats.loo(terms.T, chain_axis=None)
    np.testing.assert_allclose([result.elpd, result.pareto_k], expected[:2], atol=1e-4)


def test_a_stuck_chain_makes_its_units_doubtful():
    terms = np.random.default_rng(1).normal(size=(400, 1))
    terms[:100] = -9
    assert importance_sampled(terms.__getitem__, 400).doubtful.tolist() == [0]


@pytest.mark.parametrize("name", ["timss_pcm", "timss_gpcm", "science_grm"])
def test_the_maximum_is_that_of_other_packages(reference_data, name):
    source, builder = name.split("_")
    reference = json.loads((reference_data / f"{name}.json").read_text())
    frame = brt.read_table(reference_data / f"{source}.csv")
    data = brt.Responses.from_wide(frame, scores="M0*" if source == "timss" else list(frame))
    row = brt.compare({name: fitted(getattr(brt, builder)(data))}).loc[name]
    assert (row["n_parameters"], row["n"], row["note"]) == (reference["n_parameters"], len(frame), "")
    assert row["max_log_likelihood"] == pytest.approx(reference["loglik"], abs=1e-3)
    for criterion in {"AIC", "BIC"} & set(reference):
        assert row[criterion] == pytest.approx(reference[criterion], abs=2e-3)


def maximum_of(model):
    return maximum_likelihood(model, fitted(model))


def test_the_maximum_does_not_depend_on_the_priors():
    data = responses(rasch_scores())
    tight = {"discrimination": brt.Prior("LogNormal", mu=-1, sigma=0.01)}
    plain = maximum_of(brt.gpcm(data))
    held = maximum_of(brt.gpcm(data, priors=tight))
    assert held.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-4)


@pytest.mark.parametrize(("builder", "copied"), [("pcm", False), ("gpcm", False), ("gpcm", True)])
def test_no_maximum_is_given_where_none_exists(builder, copied):
    scores = rasch_scores()
    scores[:, 2] = scores[:, 3] if copied else 1
    maximum = maximum_of(getattr(brt, builder)(responses(scores)))
    assert math.isnan(maximum.log_likelihood)
    assert "No finite maximum" in maximum.note
    assert set() < set(re.findall(r"Q\d", maximum.note)) <= ({"Q2", "Q3"} if copied else {"Q2"})


def test_a_maximum_on_a_bound_is_given():
    # Each person has one of two items right, so the likelihood is highest when ability does not vary.
    with pytest.warns(brt.DataWarning):
        data = responses(np.tile([[0, 1], [1, 0]], (50, 1)))
    maximum = maximum_of(brt.pcm(data))
    assert maximum.log_likelihood == pytest.approx(200 * math.log(0.5), abs=1e-3)
    assert "bound of 'ability_sd'" in maximum.note


def test_redundant_step_offsets_and_blank_persons_are_not_counted():
    scores = rasch_scores(items=8).reshape(200, 4, 2).sum(2)
    scores[:7] = np.nan
    row = brt.compare({"rsm": fitted(brt.rsm(responses(scores)))}).loc["rsm"]
    assert (row["n_parameters"], row["n"], row["method"]) == (4 + 1 + 1, 193, "PSIS-LOO")


def ranking(persons, items, general):
    data = joint_data(persons, items, 1, general=general)
    fits = {"hm": fitted(brt.hm(data)), "bihm": fitted(brt.bihm(data))}
    table = brt.compare(fits)
    print(table.to_string())
    assert table["n_parameters"].to_dict() == {"hm": 4 * items + 2, "bihm": 7 * items}
    assert table["rank"].tolist() == [0, 1] and (table["unit"] == "person").all()
    return table


SIZES = [(200, 6), pytest.param(427, 60, marks=pytest.mark.study)]


@pytest.mark.parametrize(("persons", "items"), SIZES)
def test_bihm_comes_first_on_its_own_data(persons, items):
    table = ranking(persons, items, general=True)
    assert table.index[0] == "bihm"
    assert table.loc["hm", "elpd_diff"] < -3 * table.loc["hm", "dse"]


@pytest.mark.parametrize(("persons", "items"), SIZES)
def test_bihm_is_not_favoured_on_hm_data(persons, items):
    assert ranking(persons, items, general=False).index[0] == "hm"


@pytest.fixture(scope="module")
def timed():
    data = joint_data(100, 4, 1, general=False)
    return data, fitted(brt.hm(data))


def on_other_data(fit, data):
    other = fit.copy()
    other["observed_data"] = xr.DataTree(data.to_dataset())
    return other


def test_fits_of_different_data_are_refused(timed):
    data, fit = timed
    changed = data.scores.copy()
    changed[0, 0] ^= 1
    others = {
        "number of persons": data.take(slice(99)),
        "the scores": data.with_outcomes(changed, data.times),
        "the times": data.with_outcomes(data.scores, data.times * 1.01),
        "the items": replace(data, items=tuple("abcd")),
        "the time unit": replace(data, times=data.times * 1000, time_unit="ms"),
        "censored": replace(data, time_limit=data.times.max()),
    }
    for what, other in others.items():
        with pytest.raises(ValueError, match=f"'a' and 'b' are not of the same data.*{what}"):
            brt.compare({"a": fit, "b": on_other_data(fit, other)})
    with pytest.raises(ValueError, match="times as well as scores"):
        brt.compare({"hm": fit, "pcm": fitted(brt.pcm(data))})


def test_score_models_compare_whatever_times_their_data_hold(timed):
    fit = fitted(brt.pcm(timed[0]))
    table = brt.compare({"a": fit, "b": on_other_data(fit, timed[0].with_outcomes(timed[0].scores))})
    assert table["elpd_diff"].tolist() == [0, 0]
    assert "do not clearly tell it from 'a'" in table.loc["b", "note"]


def test_an_unconverged_fit_gets_no_rank(timed):
    with pytest.warns(brt.ConvergenceWarning):
        short = brt.sample(brt.hm(timed[0]), draws=20, max_draws=20, random_seed=1)
    with pytest.warns(brt.ConvergenceWarning, match="not ranked: 'short'"):
        table = brt.compare({"short": short, "long": timed[1]}, max_refits=0)
    assert table.index.tolist() == ["long", "short"]
    assert table.loc["short", ["rank", "elpd_diff", "dse"]].isna().all()
    assert "not converged" in table.loc["short", "note"]


def test_own_models_compare_as_in_arviz():
    rng, fits = np.random.default_rng(1), {}
    y = rng.normal(size=150)
    for name, sd in {"wide": 2.0, "right": 1.0}.items():
        mean = rng.normal(y.mean(), sd / 150**0.5, (2, 500))
        terms = stats.norm.logpdf(y, mean[..., None], sd)
        fits[name] = az.from_dict(
            {"posterior": {"mean": mean}, "log_likelihood": {"y": terms}, "observed_data": {"y": y}}
        )
    table = brt.compare(fits)
    terms = {
        name: cross_validation.array_stats.loo(fit["log_likelihood"]["y"].values, 0, 1)[0]
        for name, fit in fits.items()
    }
    difference = terms["wide"] - terms["right"]
    assert table.index.tolist() == ["right", "wide"] and table["AIC"].isna().all()
    assert table.loc["wide", "elpd_diff"] == pytest.approx(difference.sum(), abs=1e-3)
    assert table.loc["wide", "dse"] == pytest.approx(difference.std() * 150**0.5, abs=1e-3)
    with pytest.raises(ValueError, match="compute_log_likelihood"):
        brt.compare({"bare": az.from_dict({"posterior": {"mean": mean}})})


def test_other_arguments_are_refused(timed):
    for fits in ([timed[1]], timed[1], {}, {"model": pm.Model()}):
        with pytest.raises(TypeError, match="fit"):
            brt.compare(fits)


def test_many_units_with_even_weights_give_the_exact_answer_and_an_outlier_still_shows():
    """Normal observations with a flat prior on their mean, for which leaving one out has a closed form."""
    rng, n = np.random.default_rng(1), 5000
    y = rng.normal(size=n)
    y[77] = 150
    mean = rng.normal(y.mean(), n**-0.5, (2000, 1))
    result = importance_sampled(lambda batch: stats.norm.logpdf(y, mean[batch]), len(mean))
    exact = stats.norm.logpdf(y, (y.sum() - y) / (n - 1), (1 + 1 / (n - 1)) ** 0.5)
    np.testing.assert_allclose(np.delete(result.elpd, 77), np.delete(exact, 77), atol=0.005)
    assert result.pareto_k.argmax() == 77 and 1000 <= np.isfinite(result.pareto_k).sum() < 1100
