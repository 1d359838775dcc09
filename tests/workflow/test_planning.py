"""Plans against analytic answers, and for every kind of builder."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_rt as brt
from bayes_rt import Prior

HERE = {"cores": 1, "random_seed": 1}
FITTING = {"Intercept": Prior("Normal", mu=0, sigma=1), "sigma": 1}


def one_mean(size, priors):
    return brt.mixed_model(
        "y ~ 1", brt.Design(pd.DataFrame({"n": range(size)})), family="normal", priors=priors
    )


def chance_of_passing(n, threshold, centre, spread):
    """The factor is exp(z^2 n / (2 (n + 1))) / sqrt(n + 1), with z the standardised mean."""
    cut = np.sqrt(max(2 * (n + 1) / n * np.log(threshold * np.sqrt(n + 1)), 0))
    z = stats.norm(centre * np.sqrt(n), np.sqrt(1 + n * spread**2))
    return z.sf(cut) + z.cdf(-cut)


def test_a_normal_design_matches_the_analytic_answer():
    sampling = {"Intercept": Prior("Normal", mu=0.4, sigma=0.1)}
    plan = brt.plan_sample_size(
        one_mean,
        [150, 30],
        sampling_priors=sampling,
        fitting_priors=FITTING,
        null={"Intercept": 0},
        threshold=6,
        n_simulations=150,
        **HERE,
    )
    for row in plan.table.itertuples():
        truth = (0.4, 0.1) if row.truth == "H1" else (0, 0)
        exact = {
            "p_for_h1": chance_of_passing(row.size, 6, *truth),
            "p_for_h0": 1 - chance_of_passing(row.size, 1 / 6, *truth),
        }
        for name, chance in exact.items():
            assert stats.binomtest(round(150 * getattr(row, name)), 150, chance).pvalue > 1e-3
        assert row.p_for_h1 + row.p_for_h0 + row.p_undecided == pytest.approx(1)
    assert plan.recommended_size == 150
    assert len(plan.simulations) == 600
    for part in (
        "Intercept ~ Normal(mu=0.4, sigma=0.1)",
        "Intercept ~ Normal(mu=0, sigma=1)",
        "at least 6",
        "seed 1",
        f"bayes_rt {brt.__version__}",
    ):
        assert part in plan.methods


def test_precision_matches_the_analytic_width_and_says_when_no_size_is_enough():
    options = {
        "parameter": "Intercept",
        "sampling_priors": {"Intercept": 0.4},
        "fitting_priors": FITTING,
        "n_simulations": 10,
        **HERE,
    }
    plan = brt.plan_precision(one_mean, [24, 99], width=0.4, **options)
    np.testing.assert_allclose(
        plan.table["median_width"], 2 * stats.norm.ppf(0.945) / np.array([5, 10]), rtol=0.04
    )
    assert plan.recommended_size == 99
    short = brt.plan_precision(one_mean, [24], width=0.1, **options)
    assert short.recommended_size is None
    assert "None of the sizes tried is enough" in short.methods


def test_a_pilot_gives_the_true_values():
    frame = pd.DataFrame({"y": np.random.default_rng(1).normal(3, 1, 50)})
    pilot = brt.sample(brt.mixed_model("y ~ 1", frame, family="normal", priors=FITTING), random_seed=1)
    plan = brt.plan_sample_size(
        one_mean,
        [20],
        sampling_priors=pilot,
        fitting_priors=FITTING,
        null={"Intercept": 0},
        n_simulations=20,
        **HERE,
    )
    logs = plan.simulations.groupby("truth")["log_bf10"].mean()
    assert logs["H1"] == pytest.approx(400 / 42 * float(pilot.posterior["Intercept"].mean()) ** 2, rel=0.15)
    assert logs["H0"] < 0
    assert "posterior of a pilot study (Intercept)" in plan.methods


def correlation(size, priors):
    return brt.hm(brt.persons_by_items(persons=size[0], items=size[1], time_unit="s"), priors=priors)


def group_gap(size, priors):
    return brt.pcm(brt.persons_by_items(persons=size, items=5, categories=3, groups=2), priors=priors)


def slower(size, priors):
    design = brt.between_subjects(subjects=2, conditions={"x": [-0.5, 0.5]}, items=size)
    return brt.guessing_mixture(design, time_unit="ms", correct="acc", engaged="x", priors=priors)


@pytest.mark.parametrize(
    ("build", "size", "effect"),
    [
        (
            correlation,
            (150, 6),
            {"ability_speed_corr": 0.8, "discrimination": 1.5, "speed_sd": 0.4, "easiness": 0},
        ),
        (group_gap, 200, {"ability_mean": 1.2, "ability_sd": 1}),
        (slower, 150, {"engaged_x": 0.5}),
    ],
)
def test_every_kind_of_builder_can_be_planned(build, size, effect):
    plan = brt.plan_sample_size(
        build, [size], sampling_priors=effect, null={next(iter(effect)): 0}, n_simulations=4, **HERE
    )
    assert list(plan.table["p_for_h1"]) == [1, 0]
    assert plan.recommended_size == size
