"""Cell means, contrasts and predictions, against closed forms and against simulated trials."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayes_rt as brt
from bayes_rt import Prior

DESIGN = brt.latin_square(subjects=12, items=16, conditions={"a": ["a1", "a2"], "b": ["b1", "b2"]})
TABLE = np.array([[400, 450], [430, 447]])
SHIFT, SIGMA, SD = 150, 0.4, 0.3


def nearly(value):
    return Prior("Normal", mu=float(value), sigma=1e-5)


def fit_at(build, truth, priors, frame=DESIGN):
    """A fit whose priors hold it at known values."""
    trials = brt.simulate(build(frame, priors), truth, random_seed=1)
    return trials, brt.sample(build(trials, priors), draws=150, cores=1, random_seed=1)


@pytest.fixture(scope="module")
def shifted():
    logs = np.log(TABLE - SHIFT)
    steps = [
        logs[0, 0],
        logs[1, 0] - logs[0, 0],
        logs[0, 1] - logs[0, 0],
        np.diff(np.diff(logs), axis=0).item(),
    ]
    priors = dict(zip(["Intercept", "a[a2]", "b[b2]", "a[a2]:b[b2]"], map(nearly, steps), strict=True))

    def build(frame, priors):
        return brt.mixed_model(
            "rt ~ a*b + (1|subj)", frame, family="shifted_lognormal", time_unit="ms", priors=priors
        )

    return fit_at(build, {}, priors | {"shift": SHIFT, "sigma": SIGMA, "sd": SD})


def test_medians_and_means_of_cells_and_their_differences(shifted):
    _, fit = shifted
    cells = brt.condition_means(fit)
    assert cells.columns.tolist() == ["a", "b", "mean", "sd", "lower", "upper"]
    np.testing.assert_allclose(cells["mean"], TABLE.ravel(), atol=0.01)
    means = stats.lognorm(np.hypot(SIGMA, SD), SHIFT, TABLE - SHIFT).mean()
    np.testing.assert_allclose(
        brt.condition_means(fit, "b", statistic="mean")["mean"], means.mean(0), atol=0.01
    )
    within = brt.contrast(fit, "a", within="b")
    assert within[["a", "b"]].to_numpy().tolist() == [["a2 - a1", "b1"], ["a2 - a1", "b2"]]
    np.testing.assert_allclose(within["mean"], [30, -3], atol=0.01)
    assert brt.contrast(fit, ["a", "b"])["mean"].item() == pytest.approx(-33, abs=0.01)
    assert brt.contrast(fit, "a", at={"a": ["a2", "a1"], "b": "b1"})["mean"].item() == pytest.approx(
        -30, abs=0.01
    )
    rows = brt.population_table(fit).filter(like="effect_in_ms", axis=0)
    np.testing.assert_allclose(rows["mean"], [13.5, 33.5, -33], atol=0.01)


def test_each_subject_s_effect_and_new_trials(shifted):
    trials, fit = shifted
    residuals = (
        np.log(trials["rt"] - SHIFT)
        - np.log(TABLE - SHIFT)[1 * (trials["a"] == "a2"), 1 * (trials["b"] == "b2")]
    )
    variance = 1 / (16 / SIGMA**2 + 1 / SD**2)
    effects = variance * residuals.groupby(trials["subj"]).sum() / SIGMA**2
    each = brt.contrast(fit, "b", within="subj")
    assert each["subj"].tolist() == effects.index.tolist()
    np.testing.assert_allclose(each["mean"], 33.5 * np.exp(effects + variance / 2), rtol=0.02)
    rows = pd.DataFrame({"a": "a2", "b": "b1", "subj": [effects.index[0], 999]}, ["old", "new"])
    found = brt.predict(fit, rows, prob=0.5)
    laws = stats.lognorm(
        np.sqrt(SIGMA**2 + np.array([variance, SD**2])), SHIFT, 280 * np.exp([effects.iloc[0], 0])
    )
    assert found.index.tolist() == ["old", "new"]
    np.testing.assert_allclose(found["mean"], laws.median(), rtol=0.02)
    shares = laws.cdf(found[["trial_lower", "trial_upper"]].to_numpy().T)
    np.testing.assert_allclose(shares, [[0.25] * 2, [0.75] * 2], atol=0.06)


@pytest.fixture(scope="module")
def joint():
    frame = brt.between_subjects(subjects=8, conditions={"group": ["young", "old"]}, items=20).frame
    frame = frame.assign(w=np.random.default_rng(1).normal(size=len(frame)), rt=500.0 + np.arange(len(frame)))
    frame["acc"] = np.arange(len(frame)) % 2
    priors = {"time_Intercept": nearly(6), "time_group": nearly(0.2), "time_w": nearly(0.1), "sigma": 0.3}
    priors |= {"accuracy_Intercept": nearly(2), "accuracy_group": nearly(-1), "sd": [0.2, 1.0], "corr": 0.5}

    def build(frame, priors):
        formulas = {"time": "rt ~ group + w + (1|subj)", "accuracy": "acc ~ group + (1|subj)"}
        return brt.joint_model(
            frame, **formulas, time_unit="ms", contrasts={"group": {"young": 0, "old": 1}}, priors=priors
        )

    return fit_at(build, {}, priors, frame)


def test_accuracy_covariates_and_factors_between_subjects(joint):
    trials, fit = joint
    shares = brt.condition_means(fit, outcome="accuracy").set_index("group")["mean"]
    assert shares["young"] == pytest.approx(stats.norm(2, 1).expect(special.expit), abs=1e-4)
    typical = brt.condition_means(fit, outcome="acc", statistic="median").set_index("group")["mean"]
    assert typical["old"] == pytest.approx(special.expit(1), abs=1e-4)
    times = brt.condition_means(fit, "group").set_index("group")["mean"]
    assert times["young"] == pytest.approx(np.exp(6 + 0.1 * trials["w"].mean()), rel=1e-4)
    slope = brt.contrast(fit, "w", within="group", at={"w": [0, 1]}).set_index("group")["mean"]
    assert slope["old"] == pytest.approx(np.exp(6.3) - np.exp(6.2), rel=1e-3)
    # A person is predicted in their own group, not averaged over both.
    persons = brt.condition_means(fit, "subj")
    pd.testing.assert_series_equal(persons["mean"], brt.condition_means(fit, ["subj", "group"])["mean"])
    with pytest.raises(ValueError, match="do not have all the cells"):
        brt.contrast(fit, "group", within="subj")


def test_the_plot_and_the_tables_show_these_cells(shifted, joint):
    trials, fit = shifted
    lines = brt.plot_conditions(fit, statistic="median").axes[0].lines
    drawn = {marker: [line.get_ydata() for line in lines if line.get_marker() == marker] for marker in "ox"}
    np.testing.assert_allclose(drawn["o"], TABLE.T, atol=0.01)
    np.testing.assert_allclose(drawn["x"], trials.groupby(["b", "a"])["rt"].median().unstack())
    assert len(brt.plot_conditions(joint[1], ["w", "group"]).axes) == 3
    each = brt.contrast(fit, "b", within="subj")
    np.testing.assert_allclose(brt.plot_effects(each).axes[0].lines[0].get_ydata(), np.sort(each["mean"]))
    tables = brt.result_tables(fit, checks=False)
    medians = tables["contrasts"].query("statistic == 'median'").set_index("effect")["mean"]
    assert medians.to_dict() == pytest.approx({"a": 13.5, "b": 33.5, "a x b": -33}, abs=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: brt.condition_means(fit, "c"), "Unknown column in by="),
        (lambda fit: brt.condition_means(fit, statistic="mode"), "Unknown statistic"),
        (lambda fit: brt.condition_means(fit, outcome="accuracy"), "Unknown outcome"),
        (lambda fit: brt.contrast(fit, "a", within="a"), "within= does not name"),
        (lambda fit: brt.contrast(fit, "a", at={"b": "b3"}), "b3"),
        (lambda fit: brt.predict(fit, pd.DataFrame({"a": ["a1"]})), "'b'"),
    ],
)
def test_bad_arguments_are_named(shifted, call, message):
    with pytest.raises(ValueError, match=message):
        call(shifted[1])
