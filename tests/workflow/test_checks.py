import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from joint_data import joint_data
from scipy import stats

import bayes_rt as brt
from bayes_rt import Prior
from bayes_rt.workflow.checking import posterior_checks
from bayes_rt.workflow.checking.statistics import Statistic, statistics_for

FORMULA = "rt ~ x + (x|subj) + (x|item)"
SQUARE = brt.latin_square(subjects=20, items=16, conditions={"x": [-0.5, 0.5]})
MIXTURE = {"correct": "acc", "engaged": "x + (x|subj)", "guess": "(1|subj)", "engagement": "x"}


def design(**options):
    return brt.persons_by_items(**{"persons": 100, "items": 8, **options})


MODELS = {
    "rasch": lambda **p: brt.pcm(design(), **p),
    "2pl": lambda **p: brt.gpcm(design(), **p),
    "pcm": lambda **p: brt.pcm(design(categories=4, groups=2), **p),
    "rsm": lambda **p: brt.rsm(design(categories=4), **p),
    "gpcm": lambda **p: brt.gpcm(design(categories=3), **p),
    "grm": lambda **p: brt.grm(design(categories=5), **p),
    "hm": lambda **p: brt.hm(design(time_unit="s"), **p),
    "hm in ms": lambda **p: brt.hm(
        design(time_unit="ms", time_limit=30_000, categories=3), scores="grm", **p
    ),
    "bihm": lambda **p: brt.bihm(design(time_unit="min"), **p),
    "fix-bihm": lambda **p: brt.bihm(design(time_unit="s"), general="equal", **p),
    "lognormal": lambda **p: brt.mixed_model(FORMULA, SQUARE, time_unit="ms", **p),
    "normal times": lambda **p: brt.mixed_model(FORMULA, SQUARE, family="normal", time_unit="ms", **p),
    "normal": lambda **p: brt.mixed_model(FORMULA, SQUARE, family="normal", **p),
    "mixture": lambda **p: brt.guessing_mixture(SQUARE, time_unit="ms", **MIXTURE, **p),
    "mixture of times": lambda **p: brt.guessing_mixture(SQUARE, time_unit="s", **p),
}
WIDE = Prior("Normal", mu=0, sigma=10)


def row(check, statistic, by="", level=""):
    return check.table.set_index(["statistic", "by", "level"]).sort_index().loc[statistic, by, level]


@pytest.mark.parametrize("name", MODELS)
def test_default_priors_pass(name):
    check = brt.prior_check(MODELS[name](), n_simulations=200, random_seed=1)
    assert check.passed, check
    assert check.table["observed"].isna().all() and check.table["predicted"].notna().all()


@pytest.mark.parametrize(
    ("name", "priors", "finding"),
    [
        ("rasch", {"difficulty": WIDE}, "nearly everyone or no one"),
        ("rasch", {"ability_sd": Prior("HalfNormal", sigma=50)}, "lowest or the highest"),
        ("2pl", {"discrimination": Prior("LogNormal", mu=0, sigma=5)}, "without error"),
        ("2pl", {"discrimination": 0.01}, "measure almost nothing"),
        ("bihm", {"general_score_loading": WIDE}, "without error"),
        ("hm", {"time_intensity": Prior("Normal", mu=10, sigma=1)}, "over an hour"),
        ("hm", {"time_sd": Prior("HalfNormal", sigma=10)}, "100 times"),
        ("hm in ms", {"time_intensity": Prior("Normal", mu=3, sigma=1)}, "under 50 ms"),
        ("hm in ms", {"time_intensity": Prior("Normal", mu=20, sigma=1)}, "time limit"),
        ("lognormal", {"Intercept": WIDE}, "under 50 ms"),
        ("lognormal", {"x": WIDE}, "100 times"),
        ("mixture", {"guess_sigma": 1e4, "engaged_sigma": 1e4}, "over 5 minutes"),
    ],
)
def test_silly_priors_fail(name, priors, finding):
    check = brt.prior_check(MODELS[name](priors=priors), n_simulations=50, random_seed=1)
    assert not check.passed and finding in repr(check) and "FAILED" in repr(check)


def test_prior_predictions_match_a_closed_form():
    priors = {"Intercept": Prior("Normal", mu=5, sigma=1), "sigma": 0.01}
    model = brt.mixed_model("rt ~ 1", SQUARE, time_unit="ms", priors=priors)
    check = brt.prior_check(model, n_simulations=2000, prob=0.5, random_seed=1)
    ends = row(check, "median of rt (ms)")[["predicted_lower", "predicted", "predicted_upper"]]
    np.testing.assert_allclose(np.log(ends.astype(float)), stats.norm(5).ppf([0.25, 0.5, 0.75]), atol=0.1)
    fast = check.rules.iloc[0]
    assert fast["share"] == pytest.approx(stats.norm(5).cdf(np.log(50)), abs=4 * fast["mcse"])


def test_a_check_repeats_with_its_seed_and_says_what_it_cannot_judge():
    model = brt.hm(design(persons=3, items=1, time_unit="s"))
    first = brt.prior_check(model, n_simulations=20)
    again = brt.prior_check(model, n_simulations=20, random_seed=first.random_seed)
    pd.testing.assert_frame_equal(first.table, again.table)
    assert any("cannot show whether items are passed" in note for note in first.notes)


def test_large_data_are_checked_on_a_part():
    ages = pd.DataFrame({"age": np.linspace(-1, 1, 50_000)})
    check = brt.prior_check(brt.pcm(design(persons=50_000), covariates=ages), n_simulations=10, random_seed=1)
    assert check.notes == ("The check uses a random 7,500 of the 50,000 persons.",)


@given(st.integers(0, 1000), st.floats(0, 0.6))
def test_statistics_match_pandas(seed, missing):
    rng = np.random.default_rng(seed)
    layout = design(persons=30, items=4, categories=3, time_unit="s").layout
    scores = pd.DataFrame(rng.integers(0, 3, (30, 4))).mask(rng.random((30, 4)) < missing)
    times = pd.DataFrame(rng.lognormal(size=(30, 4))).mask(rng.random((30, 4)) < missing)
    data = layout.with_outcomes(scores.fillna(-1).to_numpy(), times.to_numpy())
    with np.errstate(all="ignore"):
        found = {(one.name, one.by): one.values for one in statistics_for(data)(data)}
    sums = scores.dropna(how="all").sum(axis=1)
    both = scores.notna() & times.notna()
    residuals = [(own - own.mean()).T for own in (scores[both], np.log(times[both]))]
    first, second = ((own - own.mean()).T for own in residuals)
    expected = {
        ("share of the top score", "item"): scores.mean() / 2,
        ("category share", "item and category"): np.ravel(
            [(scores == k).sum() / scores.count() for k in range(3)], "F"
        ),
        ("SD of sum scores", ""): sums.std(ddof=0),
        ("90% quantile of time (s)", "item"): times.quantile(0.9),
        ("median of time (s)", ""): times.stack().median(),
        ("time-accuracy residual correlation", "item"): first.corrwith(second),
    }
    for key, values in expected.items():
        np.testing.assert_allclose(found[key], values, atol=1e-9, err_msg=str(key))


def test_false_alarms_keep_their_rate_over_many_skewed_and_discrete_statistics():
    rng, alarms = np.random.default_rng(1), 0
    statistics = [Statistic("a", None, "item", range(40)), Statistic("b", None, "item", range(40), 1.0)]
    for _ in range(1000):
        values = np.hstack([rng.gamma(4, size=(101, 40)), rng.poisson(0.05, (101, 40))])
        alarms += posterior_checks._adjusted(statistics, values)[1].min() < 0.01
    assert 2 <= alarms <= 20
    # No one statistic stands out, but together they do.
    values[0, :40] = 9
    single, joint, _ = posterior_checks._adjusted(statistics, values)
    assert single.min() > 0.1 and joint[0] < 0.01


def checked_hm(data, seed=1):
    return brt.posterior_check(brt.sample(brt.hm(data), draws=300, random_seed=seed), random_seed=seed)


def points_to_bihm(check):
    return not check.passed and "Bi-HM" in check.findings[0] and "next step" in check.findings[0]


def test_the_hm_passes_on_its_own_data_and_points_to_bihm_on_that_model_s():
    assert checked_hm(joint_data(300, 10, 1, general=False)).passed
    assert points_to_bihm(checked_hm(joint_data(300, 10, 1, general=True)))


def test_chess_points_to_bihm(reference_data):
    codes = {"missing_scores": [9], "missing_times": [10000], "time_limit": 30}
    frame = brt.read_table(reference_data / "chess.csv")
    check = checked_hm(brt.Responses.from_wide(frame, scores="Y*", times="RT*", time_unit="s", **codes))
    assert points_to_bihm(check)
    assert row(check, "share censored")["observed"] == pytest.approx(792 / 10240)


def test_a_loaded_score_model_ignores_times_and_finds_an_item_that_measures_nothing(tmp_path):
    data = joint_data(600, 8, 1, general=False)
    scores = data.scores.copy()
    scores[:, 2] = np.random.default_rng(1).integers(0, 2, 600)
    fit = brt.sample(brt.pcm(data.with_outcomes(scores, data.times)), draws=300, random_seed=1)
    brt.save(fit, tmp_path / "fit.nc")
    check = brt.posterior_check(brt.load(tmp_path / "fit.nc"), random_seed=1)
    assert not check.table["statistic"].str.contains("time").any()
    assert row(check, "item-rest correlation", "item", "item3")["misfit"]
    assert any("item-rest correlation" in line and "'item3'" in line for line in check.findings)


def mixed_check(seed, family="lognormal"):
    values = {"Intercept": 6, "x": 0.1, "sigma": 0.3, "sd": [0.5, 0.05, 0.1, 0.05]}
    trials = brt.simulate(MODELS["lognormal"](), values, random_seed=seed)
    model = brt.mixed_model(FORMULA, trials, family=family, time_unit="ms")
    return trials, brt.posterior_check(brt.sample(model, random_seed=seed), random_seed=seed)


def test_trials_are_replicated_with_their_own_persons():
    trials, check = mixed_check(1)
    medians = check.table.query("by == 'subj' and statistic == 'median of rt (ms)'")
    assert check.passed
    np.testing.assert_allclose(medians["observed"], trials.groupby("subj")["rt"].median())
    assert medians["observed"].corr(medians["predicted"]) > 0.9
    assert not mixed_check(1, "normal")[1].passed


def poisson_model(counts, sigma=10.0):
    with pm.Model() as model:
        pm.Poisson("y", pm.Exponential("rate", scale=sigma), observed=counts)
    return model


@pytest.mark.parametrize("dispersed", [False, True])
def test_own_models_are_checked_on_generic_statistics(dispersed):
    rng = np.random.default_rng(1)
    counts = rng.poisson(rng.exponential(4, 200) if dispersed else 4, 200)
    fit = az.from_dict({"posterior": {"rate": rng.gamma(counts.sum() + 1, 1 / 200.1, (2, 100))}})
    check = brt.posterior_check(fit, model=poisson_model(counts), random_seed=1)
    assert check.passed != dispersed and row(check, "SD of y")["misfit"] == dispersed
    assert brt.prior_check(poisson_model(counts, 1e4 if dispersed else 10), random_seed=1).passed != dispersed
    with pytest.raises(ValueError, match="model="):
        brt.posterior_check(fit)
    with pytest.raises(ValueError, match="no draws of 'difficulty'"):
        brt.posterior_check(fit, model=MODELS["2pl"](priors={"discrimination": 1}))


def test_bad_arguments_are_named():
    model = MODELS["rasch"]()
    with pytest.raises(TypeError, match="Expected a fit"):
        brt.posterior_check(model)
    with pytest.raises(TypeError, match="PyMC model"):
        brt.prior_check(design())
    with pytest.raises(ValueError, match="prob must"):
        brt.prior_check(model, prob=89)
    with pytest.raises(TypeError, match="Did you mean 'n_simulations'"):
        brt.prior_check(model, simulations=5)


@pytest.mark.study
@pytest.mark.filterwarnings("ignore::bayes_rt.ConvergenceWarning")
def test_false_alarms_and_power():
    alarms = sum(not checked_hm(joint_data(200, 10, n, general=False), n).passed for n in range(60))
    found = sum(points_to_bihm(checked_hm(joint_data(200, 10, n, general=True), n)) for n in range(20))
    mixed = sum(not mixed_check(n)[1].passed for n in range(30))
    print(f"False alarms: HM {alarms} of 60, mixed model {mixed} of 30. Bi-HM data found: {found} of 20.")
    assert alarms <= 3 and mixed <= 2 and found >= 16
