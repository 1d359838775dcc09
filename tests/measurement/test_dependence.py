"""The dependence analysis against large simulations from known parameters."""

from dataclasses import replace

import numpy as np
import pytest
from given_fits import fit_at, simulated
from item_oracle import curves

import bayes_rt as brt
from bayes_rt.measurement.items.bank import item_bank
from bayes_rt.measurement.persons.dependence import KINDS, implied_correlation
from bayes_rt.models.record import item_model_draws

CATEGORIES = [2, 2, 4] * 4


def as_hm(record, values):
    """An HM of the same data, in which the general factor's part of the times is noise."""
    kept = {name: value for name, value in values.items() if "general" not in name}
    kept |= {
        "ability_speed_corr": np.zeros(1),
        "time_sd": np.hypot(values["time_sd"], values["general_time_loading"]),
    }
    return fit_at(replace(record, builder="hm", options={"scores": "gpcm", "persons": "integrated"}), kept)


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(1)
    record, values, truth = simulated(rng, "bihm", 1500, CATEGORIES, missing=0.1, limit=45)
    fit = fit_at(record, values, rng, draws=100, noise=0.02)
    return record, values, truth, fit, brt.dependence(fit, as_hm(record, values))


@pytest.mark.parametrize("scores", ["gpcm", "grm"])
def test_the_implied_correlation_is_that_of_simulated_data(scores):
    record, values, _ = simulated(np.random.default_rng(2), "bihm", 200_000, CATEGORIES[:4], scores=scores)
    fit, data = fit_at(record, values), record.data
    observed = [np.corrcoef(y, np.log(t))[0, 1] for y, t in zip(data.scores.T, data.times.T, strict=True)]
    np.testing.assert_allclose(
        implied_correlation(item_model_draws(fit), item_bank(fit))[0], observed, atol=0.008
    )


def test_kinds_and_correlations_follow_the_loadings(study):
    _, values, _, _, result = study
    assert result.items.kind.tolist() == list(KINDS) * 3
    np.testing.assert_allclose(result.items.filter(regex="^p_"), np.tile(np.eye(4), (3, 1)))
    rng = np.random.default_rng(3)
    general = rng.normal(size=200_000)
    (g, h, sd) = (values[name][0] for name in ("general_score_loading", "general_time_loading", "time_sd"))
    latent = np.corrcoef(g * general + rng.logistic(size=200_000), h * general + rng.normal(0, sd, 200_000))[
        0, 1
    ]
    assert result.items.conditional_corr.iloc[0] == pytest.approx(latent, abs=0.01)
    for row in result.correlations.itertuples():
        assert row.corr_lower < result.items[row.loading].corr(result.items[row.parameter]) < row.corr_upper


def test_shifts_are_the_differences_of_the_curves_and_their_sds_are_honest(study):
    record, values, truth, fit, result = study
    table = brt.item_table(fit)
    persons = result.persons
    shifts = result.shifts.query("item == 'item3'")
    item = table.query("item == 'item3'").iloc[0]

    def shift(ability, general):
        moved = ability + general * item.general_score_loading / item.discrimination
        return np.arange(4) @ (curves(table, moved)["item3"] - curves(table, ability)["item3"]) / 3

    np.testing.assert_allclose(
        shifts.accuracy_shift, shift(persons.ability.values, persons.general.values), atol=2e-3
    )
    np.testing.assert_allclose(shifts.log_time_shift, persons.general * item.general_time_loading)
    assert shifts.person.tolist() == record.data.persons.tolist()
    true_shifts = {
        "accuracy_shift": shift(truth["ability"], truth["general"]),
        "log_time_shift": truth["general"] * values["general_time_loading"][2],
    }
    for name, true in true_shifts.items():
        assert ((shifts[name] - true) ** 2).mean() == pytest.approx(
            (shifts[f"{name}_sd"] ** 2).mean(), rel=0.2
        )


def test_accuracy_rises_with_residual_time_where_the_loadings_agree(study):
    record, *_, result = study
    assert result.accuracy_by_time.n.sum() == (record.data.scores >= 0).sum()
    for kind, rows in result.accuracy_by_time.groupby("kind"):
        sign = np.prod(KINDS[kind])
        assert sign * rows.accuracy.corr(rows.residual_time) > 0.7
        assert ((rows.accuracy - rows.expected).abs() < 4 * rows.accuracy_se).all()


def test_bihm_leaves_smaller_time_residuals(study):
    record, values, _, _, result = study
    assert (result.residual_summary.bihm_rms < result.residual_summary.hm_rms).all()
    cells = result.residuals.query("item == 'item1'")
    persons = result.persons.loc[cells.person]
    expected = values["time_intensity"][0] - values["speed_loading"][0] * persons.speed
    expected += values["general_time_loading"][0] * persons.general
    plain = (np.log(record.data.times[cells.person, 0]) - expected).to_numpy()
    np.testing.assert_allclose(cells.bihm[~cells.censored], plain[~cells.censored], atol=0.02)
    assert cells.censored.any() and (cells.bihm > plain)[cells.censored].all()
    assert abs(result.residuals.bihm.mean()) < 0.01


def test_equal_loadings_have_one_kind_and_no_correlations():
    record, values, _ = simulated(np.random.default_rng(4), "bihm", 40, CATEGORIES)
    values |= {"general_score_loading": np.full(12, 0.7), "general_time_loading": np.full(12, -0.1)}
    result = brt.dependence(fit_at(record, values))
    assert set(result.accuracy_by_time.kind) == {"faster_more_accurate"}
    assert result.correlations[["corr", "p_positive"]].isna().all(axis=None)
    assert "hm" not in result.residuals and "faster_more_accurate" in repr(result)


def test_other_fits_are_refused(study):
    record, values, _, fit, _ = study
    with pytest.raises(ValueError, match="bihm_fit must be a fit of bihm, not of hm"):
        brt.dependence(as_hm(record, values), fit)
    with pytest.raises(ValueError, match="the same scores"):
        brt.dependence(fit, as_hm(replace(record, data=record.data.take(slice(100))), values))
