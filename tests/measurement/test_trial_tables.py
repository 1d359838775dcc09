"""Guesses and group effects against Bayes' rule and the conjugate normal, written out here."""

import numpy as np
import pytest
from given_trials import SUBJECTS, mixed_fit, mixture_fit, trial_frame
from scipy import special, stats

import bayes_rt as brt

FRAME = trial_frame()


def by_bayes_rule(values, with_accuracy=True):
    """Draws by trials."""
    x = FRAME["x"].to_numpy()
    right = FRAME["acc"].to_numpy()
    log_time = np.log(FRAME["rt"].to_numpy())
    mean = values[:, [0]] + values[:, [1]] * x + values[:, 4 + FRAME["subj"].map(SUBJECTS.index).to_numpy()]
    engaged = special.expit(values[:, [3]]) * stats.norm.pdf(log_time, mean, 0.3)
    guess = special.expit(-values[:, [3]]) * stats.norm.pdf(log_time, values[:, [2]], 0.5)
    if with_accuracy:
        engaged = engaged * stats.bernoulli.pmf(right, 0.95)
        guess = guess * stats.bernoulli.pmf(right, 0.25)
    return guess / (engaged + guess)


@pytest.mark.parametrize("correct", ["acc", None])
def test_guess_probabilities_follow_bayes_rule(correct):
    fit, values = mixture_fit(FRAME, correct=correct)
    table = brt.guess_probabilities(fit)
    expected = by_bayes_rule(values, bool(correct))
    assert table.index.equals(FRAME.index) and table["rt"].equals(FRAME["rt"])
    np.testing.assert_allclose(table["p_guess"], expected.mean(0), atol=1e-9)
    np.testing.assert_allclose(table["p_guess_sd"], expected.std(0, ddof=1), atol=1e-9)


def test_rates_hold_the_uncertainty_of_states_and_parameters():
    fit, values = mixture_fit(FRAME, draws=1000)
    table, chances = brt.guessing_rates(fit), by_bayes_rule(values)
    for subject, row in table.iterrows():
        own = chances[:, FRAME["subj"] == subject]
        variance = own.mean(1).var() + (own * (1 - own)).sum(1).mean() / own.shape[1] ** 2
        assert row["n_trials"] == own.shape[1]
        assert row["guessing_rate"] == pytest.approx(own.mean())
        assert row["guessing_rate_sd"] == pytest.approx(variance**0.5, rel=4 / np.sqrt(2000))


def test_rates_by_a_series_go_by_its_index():
    fit, values = mixture_fit(FRAME)
    slow = (FRAME["rt"] > 400).rename("slow")
    table = brt.guessing_rates(fit, ["x", slow.sort_index()])
    expected = FRAME.assign(p=by_bayes_rule(values).mean(0)).groupby(["x", slow])["p"].mean()
    np.testing.assert_allclose(table["guessing_rate"], expected)
    with pytest.raises(ValueError, match="each fitted trial"):
        brt.guessing_rates(fit, slow.reset_index(drop=True))
    with pytest.raises(ValueError, match="'subj'"):
        brt.guessing_rates(fit, "subject")


def test_integrated_effects_are_the_conjugate_posterior():
    table = brt.group_effects(mixed_fit(FRAME)).set_index("level")
    residuals = (np.log(FRAME["rt"]) - 6.1 - 0.1 * FRAME["x"]).groupby(FRAME["subj"])
    sd = (residuals.size() / 0.5**2 + 1 / 0.2**2) ** -0.5
    assert (table["n_trials"] == residuals.size()).all()
    assert (abs(table["effect"] - residuals.sum() / 0.5**2 * sd**2) < 4 * sd / np.sqrt(1000)).all()
    np.testing.assert_allclose(table["effect_sd"], sd, rtol=4 / np.sqrt(2000))


def test_sampled_effects_keep_their_draws():
    fit, values = mixture_fit(FRAME)
    draws = brt.group_effect_draws(fit, max_draws=50)
    np.testing.assert_array_equal(draws["subj_engaged_Intercept"], values[draws["draw"], 4:])
    np.testing.assert_allclose(brt.group_effects(fit)["effect"], values[:, 4:].mean(0))


def test_the_population_has_no_internal_variables_and_no_persons():
    assert list(brt.population_table(mixture_fit(FRAME)[0]).index) == ["engaged_x", "corr"]


def test_another_model_is_refused():
    with pytest.raises(ValueError, match="guessing_mixture, not of mixed_model"):
        brt.guess_probabilities(mixed_fit(FRAME, 2))
