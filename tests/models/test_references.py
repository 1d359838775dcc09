"""Fits of real data against other packages' answers, and of simulated data against the truth."""

import json

import numpy as np
import pytest
import real_data
from simulated import assert_same_posterior, mean, rating_scale, sd, simulated, timed_test

import bayes_rt as brt
from bayes_rt import Prior
from bayes_rt.workflow.sampling.fits import posterior_of

WEAK = {"difficulty": Prior("Normal", mu=0, sigma=10)}
WEAK_SLOPES = WEAK | {"discrimination": Prior("LogNormal", mu=0, sigma=2)}


def fitted(model, seed=1, **options):
    """A fit that has converged: the warning of one that has not is an error in tests."""
    return brt.sample(model, random_seed=seed, **options)


def reference(folder, name, *fields):
    content = json.loads((folder / name).read_text())
    return content, *(np.hstack([item[field] for item in content["items"]]).astype(float) for field in fields)


def test_chess_as_published_converges(reference_data):
    verdict = brt.verdict(fitted(brt.hm(real_data.chess(reference_data))))
    assert verdict.max_r_hat <= 1.01
    assert verdict.min_ess_bulk >= 400
    assert verdict.divergences == 0


def test_hm_on_uncensored_chess_gives_stans_answer(reference_data):
    fit = fitted(brt.hm(real_data.chess(reference_data, np.inf), priors=real_data.STAN_HM_PRIORS))
    assert mean(fit, "ability_speed_corr") == pytest.approx(0.54, abs=0.01)
    assert mean(fit, "speed_sd") == pytest.approx(0.307, abs=0.002)


def test_twenty_small_data_sets_from_the_prior_converge():
    model = brt.hm(brt.persons_by_items(persons=60, items=8, time_unit="s"))
    assert all(brt.verdict(fitted(brt.hm(simulated(model, seed)[0]), seed)).converged for seed in range(20))


def test_the_hm_has_the_posterior_of_its_sampled_form():
    data = timed_test(brt.hm, 80, 6, seed=1, missing=0.15, time_limit=40)[0]
    assert_same_posterior(fitted(brt.hm(data)), fitted(brt.hm(data, persons="sampled")))


def test_timss_pcm_matches_tam(reference_data):
    content, delta, se = reference(reference_data, "timss_pcm.json", "delta", "delta_se_full_information")
    fit = fitted(brt.pcm(real_data.timss(reference_data), priors=WEAK))
    np.testing.assert_allclose((mean(fit, "difficulty") - delta) / se, 0, atol=0.5)
    np.testing.assert_allclose(sd(fit, "difficulty"), se, rtol=0.15)
    variance = float((fit.posterior["ability_sd"] ** 2).mean())
    assert variance == pytest.approx(
        content["ability_variance"], abs=0.5 * content["ability_variance_se_full_information"]
    )


def test_timss_pcm_by_country_matches_tam(reference_data):
    content, delta, se = reference(reference_data, "timss_pcm_by_country.json", "delta", "delta_se_tam")
    fit = fitted(brt.pcm(real_data.timss(reference_data, group="IDCNTRY"), priors=WEAK))
    np.testing.assert_allclose((mean(fit, "difficulty") - delta) / se, 0, atol=0.5)
    assert abs(mean(fit, "ability_mean") - content["groups"][1]["mean"]) < 0.5 * sd(fit, "ability_mean")
    assert (
        abs(mean(fit, "ability_sd") - np.sqrt([group["variance"] for group in content["groups"]]))
        < 0.5 * sd(fit, "ability_sd")
    ).all()


def test_timss_gpcm_matches_mirt(reference_data):
    _, slope, se, b = reference(reference_data, "timss_gpcm.json", "slope", "slope_se", "b")
    fit = fitted(brt.gpcm(real_data.timss(reference_data), priors=WEAK_SLOPES))
    np.testing.assert_allclose((mean(fit, "discrimination") - slope) / se, 0, atol=0.5)
    np.testing.assert_allclose((mean(fit, "difficulty") - b) / sd(fit, "difficulty"), 0, atol=0.5)


def test_science_grm_matches_mirt(reference_data):
    _, slope, se, b, b_se = reference(reference_data, "science_grm.json", "slope", "slope_se", "b", "b_se")
    data = brt.Responses.from_wide(brt.read_table(reference_data / "science.csv"), scores="*")
    # Four items say little about slopes, and wider priors on difficulty favour small ones (see the card).
    priors = {
        "difficulty": Prior("Normal", mu=0, sigma=3),
        "discrimination": Prior("LogNormal", mu=0, sigma=1),
    }
    fit = fitted(brt.grm(data, priors=priors))
    np.testing.assert_allclose((mean(fit, "discrimination") - slope) / se, 0, atol=0.5)
    # Comfort's lowest category was used five times.
    np.testing.assert_allclose(((mean(fit, "difficulty") - b) / b_se)[1:], 0, atol=0.5)


def test_items_with_21_categories_are_recovered():
    data, truth = rating_scale(brt.gpcm, 1500, 4, 21, seed=1)
    fit = fitted(brt.gpcm(data), draws=500)
    assert (abs(mean(fit, "difficulty") - truth["difficulty"]) < 2 * sd(fit, "difficulty")).mean() > 0.85


def test_bihm_on_uncensored_chess_gives_one_oriented_answer(reference_data):
    model = brt.bihm(real_data.chess(reference_data, np.inf), priors=real_data.INDEPENDENT_BIHM_PRIORS)
    for seed in (1, 2):
        fit = fitted(model, seed)
        assert mean(fit, "general_score_loading").mean() == pytest.approx(1.04, abs=0.02)
        assert mean(fit, "general_time_loading").mean() == pytest.approx(-0.15, abs=0.01)


@pytest.mark.study
def test_bihm_on_chess_as_published_is_the_same_from_several_seeds_and_in_the_sampled_form(reference_data):
    data = real_data.chess(reference_data)
    first = fitted(brt.bihm(data))
    assert_same_posterior(first, fitted(brt.bihm(data), 2))
    assert_same_posterior(first, fitted(brt.bihm(data, persons="sampled")))


@pytest.mark.parametrize(
    "correlation", [pytest.param(0.5, marks=pytest.mark.study), 0.2, pytest.param(0, marks=pytest.mark.study)]
)
def test_bihm_converges_on_data_from_the_hm(correlation):
    data = timed_test(brt.hm, 500, 20, seed=1, ability_speed_corr=correlation)[0]
    assert brt.verdict(fitted(brt.bihm(data))).converged


@pytest.mark.study
def test_bihm_recovers_loadings_and_persons_at_the_papers_size():
    data, truth = timed_test(brt.bihm, 427, 60, seed=1)
    fit = fitted(brt.bihm(data))
    scores = brt.person_scores(fit)
    for name in ("general_score_loading", "general_time_loading"):
        assert np.corrcoef(mean(fit, name), truth[name])[0, 1] > 0.95
        assert (abs(mean(fit, name) - truth[name]) < 2 * sd(fit, name)).mean() > 0.85
    for name in ("ability", "speed", "general"):
        assert np.corrcoef(scores[name], truth[name])[0, 1] > 0.9


def test_the_mixture_on_dots600_gives_stans_answer(reference_data):
    fit = fitted(real_data.dots(reference_data / "dots600.csv", p_correct=1))
    stan = {
        "engaged_Intercept": 6.342,
        "engaged_x": 0.083,
        "engaged_sigma": 0.220,
        "guess_Intercept": 6.277,
        "guess_sigma": 0.412,
        "p_engaged": 0.690,
        "engagement_x2": 0.94,
        "sd": [0.139, 0.030, 0.198],
    }
    for name, value in stan.items():
        np.testing.assert_allclose((mean(fit, name) - value) / sd(fit, name), 0, atol=0.2, err_msg=name)


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.study) for seed in range(2, 6))])
def test_the_mixture_on_all_dots_finds_the_dominant_mode_and_names_the_lower_one(reference_data, seed):
    fit = fitted(real_data.dots(reference_data / "dots.csv"), seed)
    assert mean(fit, "p_correct") == pytest.approx(0.92, abs=0.01)
    assert mean(fit, "engagement_x2") == pytest.approx(6.0, abs=0.3)
    assert "A lower mode exists" in str(brt.verdict(fit))
    assert any(gap == pytest.approx(-2700, abs=100) for gap in brt.verdict(fit).modes)


def test_the_mixture_recovers_the_books_values_and_survives_extreme_times():
    book = {
        "engaged_Intercept": 5.8,
        "engaged_x": 0.05,
        "engaged_sigma": 0.4,
        "guess_Intercept": 5.2,
        "guess_sigma": 0.5,
        "p_engaged": 0.8,
        "p_correct": 0.999,
    }
    design = brt.between_subjects(subjects=2, conditions={"x": [-0.5, 0.5]}, items=1500)
    options = {"time_unit": "ms", "correct": "acc", "engaged": "x", "family": "lognormal"}
    frame = brt.simulate(brt.guessing_mixture(design, **options), book, random_seed=1)
    fit = fitted(
        brt.guessing_mixture(frame, priors={"p_correct": Prior("Beta", alpha=995, beta=5)}, **options)
    )
    assert all(abs(mean(fit, name) - value) < 3 * sd(fit, name) for name, value in book.items())
    frame.loc[:1, "rt"] = [1, 3_600_000]
    posterior = posterior_of(
        brt.guessing_mixture(frame, priors={"p_correct": Prior("Beta", alpha=995, beta=5)}, **options)
    )
    assert np.isfinite(posterior(posterior.flatten(book | {"engaged_sigma": 0.05, "guess_sigma": 0.05}))[0])


def test_n400_gives_the_books_slope_and_intercept(reference_data):
    fit = fitted(real_data.n400(reference_data))
    np.testing.assert_allclose([mean(fit, "x"), sd(fit, "x")], [2.33, 0.64], atol=0.05)
    np.testing.assert_allclose([mean(fit, "Intercept"), sd(fit, "Intercept")], [3.65, 0.45], atol=0.05)


def test_the_mixed_model_has_the_posterior_of_its_sampled_form(reference_data):
    fit = fitted(real_data.gibsonwu(reference_data))
    assert_same_posterior(fit, fitted(real_data.gibsonwu(reference_data, persons="sampled")))
    low, high = (np.exp(fit.posterior["Intercept"] + x * fit.posterior["x"]) for x in (-0.5, 0.5))
    np.testing.assert_allclose(fit.posterior["effect_in_ms"].sel(term="x"), high - low)
