"""Plans against answers that are computed without them, and for every kind of model."""

from dataclasses import fields

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from normal_mean import FITTING, chance_of_passing, one_mean, sequential_endings, size_needed
from pandas.testing import assert_frame_equal
from scipy import stats

import bayes_rt as brt
from bayes_rt import Prior
from bayes_rt.workflow.planning.curves import PowerCurve
from bayes_rt.workflow.planning.looks import early_part
from bayes_rt.workflow.simulation import Simulator
from bayes_rt.workflow.studies import replication

HERE = {"cores": 1, "random_seed": 1}
MEAN = {"null": {"Intercept": 0}, "fitting_priors": FITTING, **HERE}
UNSURE = {"Intercept": Prior("Normal", mu=0.4, sigma=0.1)}
LOOKS = [10, 20, 40, 60]


def is_near(share, count, chance):
    return stats.binomtest(round(count * share), count, chance).pvalue > 1e-3


@pytest.fixture(scope="module")
def listed():
    return brt.plan_sample_size(
        one_mean, [150, 30], sampling_priors=UNSURE, threshold=6, n_simulations=150, **MEAN
    )


@pytest.fixture(scope="module")
def searched():
    others = {"other_truths": {"Intercept": [0.8]}}
    return brt.plan_sample_size(
        one_mean, between=(10, 600), sampling_priors=UNSURE, n_simulations=100, **others, **MEAN
    )


@pytest.fixture(scope="module")
def sequential():
    return brt.plan_sequential(one_mean, LOOKS, sampling_priors={"Intercept": 0.4}, threshold=4, **MEAN)


@pytest.fixture(scope="module")
def contour():
    def build(size, priors):
        return one_mean(size["persons"] * size["trials"], priors)

    between = {"persons": (2, 40), "trials": (1, 8)}
    return brt.plan_sample_size(
        build, between=between, sampling_priors={"Intercept": 0.5}, n_simulations=40, **MEAN
    )


def test_listed_sizes_have_the_analytic_chances(listed):
    for row in listed.table.itertuples():
        truth = (0.4, 0.1) if row.truth == "H1" else (0, 0)
        assert is_near(row.p_for_h1, 150, chance_of_passing(row.size, 6, *truth))
        assert is_near(row.p_for_h0, 150, 1 - chance_of_passing(row.size, 1 / 6, *truth))
        assert row.p_for_h1 + row.p_for_h0 + row.p_undecided == pytest.approx(1)
    assert listed.recommended_size == 150
    assert len(listed.simulations) == 600


def test_a_search_finds_the_analytic_size_and_spends_its_simulations_there(searched):
    exact, (low, high) = size_needed(10, 0.4, 0.1), searched.size_range
    assert low <= searched.recommended_size <= high < 1.5 * low
    # Twice the half-width of an 89% interval is three standard errors.
    assert abs(searched.recommended_size - exact) < high - low
    sizes = searched.simulations.query("truth == 'H1'")["size"]
    assert sizes.between(exact / 1.5, exact * 1.5).mean() > 0.6
    truth = [chance_of_passing(size, 10, 0.4, 0.1) for size in searched.curve["size"]]
    assert np.abs(searched.curve["chance"] - truth).max() < 0.15
    other = searched.sensitivity.set_index("assumption").loc["Intercept = 0.8"]
    assert (
        abs(other["recommended_size"] - size_needed(10, 0.8)) <= other["size_upper"] - other["size_lower"] + 1
    )


def test_the_interval_of_the_size_covers_at_about_its_rate():
    sizes, counts = [20, 43, 90, 190, 400, 100, 130], [50, 50, 50, 50, 50, 300, 300]
    chances, rng = [chance_of_passing(size, 10, 0.4, 0.1) for size in sizes], np.random.default_rng(1)
    ends = np.array(
        [PowerCurve.fitted(sizes, rng.binomial(counts, chances), counts, 0.8).size() for _ in range(40)]
    )
    assert is_near(
        ((ends[:, 1] < size_needed(10, 0.4, 0.1)) & (size_needed(10, 0.4, 0.1) < ends[:, 2])).mean(), 40, 0.89
    )


def test_a_contour_keeps_the_product_that_is_needed(contour):
    table = contour.contour.set_index("trials")
    assert np.isnan(table.loc[1, "size"])
    for trials, (size, low, high) in table.loc[4:].iterrows():
        assert abs(size - size_needed(10, 0.5) / trials) <= high - low + 1 < size
    assert set(contour.recommended_size) == {"persons", "trials"}


def test_a_range_that_is_too_small_says_what_would_do_or_what_caps_the_power():
    short = brt.plan_sample_size(
        one_mean, between=(10, 60), sampling_priors={"Intercept": 0.4}, n_simulations=60, **MEAN
    )
    assert short.recommended_size is None
    guess = float(short.statement.partition("roughly ")[2].split()[0].replace(",", ""))
    assert guess == pytest.approx(size_needed(10, 0.4), rel=0.5)
    unsure = {"Intercept": Prior("Normal", mu=0.1, sigma=0.3)}
    capped = brt.plan_sample_size(one_mean, [100, 200], sampling_priors=unsure, n_simulations=60, **MEAN)
    assert "Uncertainty about the effect caps the power" in capped.statement


def test_a_sequential_design_ends_as_exact_factors_do(sequential):
    for row, mean in zip(sequential.table.itertuples(), (0.4, 0), strict=True):
        for_h1, for_h0, size, sd = sequential_endings(LOOKS, 4, mean)
        assert is_near(row.p_for_h1, 200, for_h1) and is_near(row.p_for_h0, 200, for_h0)
        assert abs(row.mean_size - size) < 3.3 * sd / 200**0.5
        assert row.mean_size_upper - row.mean_size == pytest.approx(1.6 * sd / 200**0.5, rel=0.2)
        by_look = sequential.by_look.query("truth == @row.truth")
        assert by_look["p_end"] @ by_look["size"] == pytest.approx(row.mean_size)
        assert by_look["p_for_h0"].iloc[-1] == row.p_for_h0


def test_the_paragraph_states_the_assumptions_and_both_results_and_the_note_has_the_rest(listed, sequential):
    under_null = listed.table.set_index(["size", "truth"]).loc[150, "H0"]
    for part in (
        "150 observations",
        "0.4 (SD 0.1 across simulations) for the intercept",
        "normal (mean 0, SD 1) for the intercept",
        "at least 6",
        f"without it, {under_null['p_for_h0']:.0%} gave evidence for the null",
        "misleading evidence",
        "Monte Carlo standard error",
    ):
        assert part in listed.methods
    assert "pymc" not in listed.methods and "sizes of 10, 20, 40 and 60" in sequential.methods
    for part in ("Intercept ~ Normal(mu=0.4, sigma=0.1)", "seed 1", f"bayes_rt {brt.__version__}"):
        assert part in listed.reproduction


@pytest.mark.parametrize("name", ["searched", "sequential", "contour"])
def test_a_saved_plan_is_the_same_and_can_be_drawn(name, request, tmp_path):
    plan = request.getfixturevalue(name)
    brt.save(plan, tmp_path / "plan.nc")
    loaded = brt.load(tmp_path / "plan.nc")
    assert type(loaded) is type(plan)
    for field in fields(plan):
        before, after = getattr(plan, field.name), getattr(loaded, field.name)
        assert_frame_equal(before, after) if isinstance(before, pd.DataFrame) else np.testing.assert_equal(
            before, after
        )
    brt.write_report(loaded, tmp_path / "report.html")
    assert "Monte Carlo standard error" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_figure_of_a_sequential_design_has_the_distribution_of_its_size(sequential):
    bars = brt.plot_plan(sequential).axes[2].patches
    heights = np.reshape([bar.get_height() for bar in bars], (3, -1)).sum(0)
    np.testing.assert_allclose(heights, sequential.by_look.query("truth == 'H1'")["p_end"])


def test_an_interrupted_search_resumes_to_the_same_plan(tmp_path, monkeypatch):
    options = {"between": (10, 200), "sampling_priors": UNSURE, "n_simulations": 10, **MEAN}
    whole, calls, replicate = brt.plan_sample_size(one_mean, **options), [], replication._replicate_one

    def interrupted_once(*arguments):
        calls.append(arguments)
        if len(calls) == 35:
            raise KeyboardInterrupt
        return replicate(*arguments)

    monkeypatch.setattr(replication, "_replicate_one", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        brt.plan_sample_size(one_mean, checkpoint=tmp_path, **options)
    assert_frame_equal(brt.plan_sample_size(one_mean, checkpoint=tmp_path, **options).table, whole.table)
    assert len(calls) <= len(whole.simulations) + 10


def test_precision_matches_the_analytic_width():
    options = {"parameter": "Intercept", "sampling_priors": {"Intercept": 0.4}, "fitting_priors": FITTING}
    options |= {"n_simulations": 10, **HERE}
    plan = brt.plan_precision(one_mean, [24, 99], width=0.4, **options)
    spread = 2 * stats.norm.ppf(0.945)
    np.testing.assert_allclose(plan.table["median_width"], spread / np.array([5, 10]), rtol=0.04)
    assert plan.recommended_size == 99
    found = brt.plan_precision(one_mean, between=(10, 400), width=0.4, **options).recommended_size
    assert found == pytest.approx((spread / 0.4) ** 2 - 1, rel=0.1)
    assert (
        "None of the sizes tried is enough"
        in brt.plan_precision(one_mean, [24], width=0.1, **options).methods
    )


def three_means(size, priors):
    with pm.Model() as model:
        mu = pm.Normal("mu", priors.get("centre", 0), 100, shape=3)
        pm.Normal("y", mu, [1, 2, 4], observed=np.zeros((size, 3)))
    return model


@pytest.mark.parametrize(("share", "sd"), [(1, 4), (0.6, 2), (1 / 3, 1)])
def test_a_share_of_a_vector_counts_its_narrowest_intervals(share, sd):
    options = {"sampling_priors": {"centre": 1}, "n_simulations": 4, **HERE}
    plan = brt.plan_precision(three_means, [16], parameter="mu", width=1, share=share, **options)
    assert plan.table["median_width"].item() == pytest.approx(2 * stats.norm.ppf(0.945) * sd / 4, rel=0.06)


def test_reliability_follows_spearman_and_brown():
    def build(trials, priors):
        design = brt.between_subjects(subjects=300, items=trials, conditions={"x": [-0.5, 0.5]})
        return brt.mixed_model("y ~ 1 + (1|subj)", design, family="normal", priors=priors)

    options = {"parameter": "subj_Intercept", "sampling_priors": {"sigma": 4, "sd": 2}, "n_simulations": 6}
    plan = brt.plan_precision(build, [4, 36], reliability=0.8, **options, **HERE)
    np.testing.assert_allclose(plan.table["median_reliability"], [0.5, 0.9], atol=0.05)
    assert plan.recommended_size == 36


def correlation(size, priors):
    return brt.hm(brt.persons_by_items(persons=size[0], items=size[1], time_unit="s"), priors=priors)


def group_gap(size, priors):
    return brt.pcm(brt.persons_by_items(persons=size, items=5, categories=3, groups=2), priors=priors)


def slower(size, priors):
    design = brt.between_subjects(subjects=2, conditions={"x": [-0.5, 0.5]}, items=size)
    return brt.guessing_mixture(design, time_unit="ms", correct="acc", engaged="x", priors=priors)


def accuracy(size, priors):
    design = brt.latin_square(subjects=size, items=12, conditions={"x": [-0.5, 0.5]})
    return brt.mixed_model("acc ~ x + (1|subj)", design, family="bernoulli", priors=priors)


def slope(size, priors, order=np.resize):
    with pm.Model() as model:
        beta = priors["beta"] if "beta" in priors else pm.Normal("beta")
        pm.Normal("y", beta * order([-1.0, 1.0], size), pm.HalfNormal("sigma"), observed=np.zeros(size))
    return model


MIXTURE = {"engaged_Intercept": 6.5, "guess_Intercept": 5.3, "engaged_sigma": 0.3, "guess_sigma": 0.3}


@pytest.mark.parametrize(
    ("build", "size", "tested", "truths"),
    [
        (
            correlation,
            (150, 6),
            "ability_speed_corr",
            {"ability_speed_corr": 0.8, "discrimination": 1.5, "speed_sd": 0.4},
        ),
        (group_gap, 200, "ability_mean", {"ability_mean": 1.2, "ability_sd": 1}),
        (slower, 150, "engaged_x", MIXTURE | {"effect_in_ms[x]": 300, "p_engaged": 0.8, "p_correct": 0.95}),
        (accuracy, 30, "x", {"effect_in_accuracy[x]": 0.35, "Intercept": 0.5, "sd": 0.5}),
        (slope, 60, "beta", {"beta": 2}),
    ],
)
def test_every_kind_of_model_can_be_planned(build, size, tested, truths):
    plan = brt.plan_sample_size(
        build, [size], sampling_priors=truths, null={tested: 0}, n_simulations=4, **HERE
    )
    assert list(plan.table["p_for_h1"]) == [1, 0] and not plan.table["failed"].any()
    assert plan.recommended_size == size


def test_an_early_look_has_the_first_persons_of_each_group_and_the_first_trials():
    whole = Simulator(late := group_gap(10, {}))(np.random.default_rng(1))
    assert (early_part(group_gap(4, {}), late)(whole).data.scores == whole.data.scores[[0, 1, 5, 6]]).all()
    whole = Simulator(late := slower(5, {}))(np.random.default_rng(1))
    assert (early_part(slower(2, {}), late)(whole).data.outcome == whole.data.outcome[[0, 1, 5, 6]]).all()


def test_a_users_own_model_is_planned_sequentially_if_its_design_grows():
    options = {"sampling_priors": {"beta": 2}, "null": {"beta": 0}, "n_simulations": 4, **HERE}
    ended = brt.plan_sequential(slope, [10, 40], **options).table.set_index("truth")
    assert ended.loc["H1", "p_for_h1"] == 1 and ended.loc["H1", "mean_size"] < ended.loc["H0", "mean_size"]

    def in_blocks(size, priors):
        return slope(size, priors, lambda levels, count: np.repeat(levels, count // 2))

    with pytest.raises(ValueError, match="not a part of the last look"):
        brt.plan_sequential(in_blocks, [10, 40], **options)
