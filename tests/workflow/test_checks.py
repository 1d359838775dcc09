import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from joint_data import joint_data
from scipy import stats

import bayes_rt as brt
from bayes_rt import Prior
from bayes_rt.workflow.checking import posterior_checks
from bayes_rt.workflow.checking.statistics import Statistic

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
    "shifted": lambda **p: brt.mixed_model(FORMULA, SQUARE, family="shifted_lognormal", time_unit="ms", **p),
    "censored": lambda **p: brt.mixed_model(FORMULA, SQUARE, time_unit="ms", time_limit=2000, sigma="x", **p),
    "bernoulli": lambda **p: brt.mixed_model(FORMULA, SQUARE, family="bernoulli", **p),
    "joint": lambda **p: brt.joint_model(
        SQUARE, time=FORMULA, accuracy="acc ~ x + (1|subj)", time_unit="ms", **p
    ),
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
        ("bernoulli", {"Intercept": Prior("Normal", mu=0, sigma=100)}, "nearly the same"),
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
def test_false_alarms_of_the_mixed_model():
    mixed = sum(not mixed_check(n)[1].passed for n in range(30))
    print(f"False alarms: {mixed} of 30.")
    assert mixed <= 2


def exact_fit(**draws):
    """A fit whose posterior is a point."""
    return az.from_dict({"posterior": {name: np.full((2, 50), value) for name, value in draws.items()}})


@pytest.mark.parametrize(
    ("error_cost", "accuracy", "finding"),
    [(0, 0.5, None), (0.1, 0.5, "by y[:, 1]"), (0, 0.6, "mean of y[:, 1]")],
)
def test_the_columns_of_a_time_and_a_choice_are_checked_apart(error_cost, accuracy, finding):
    rng = np.random.default_rng(1)
    choice = rng.random(1000) < accuracy
    # The times make up for the choices, so that the mean of both columns together is as predicted.
    times = rng.normal(1 - accuracy, 0.1, 1000) + error_cost * (0.5 - choice)

    def draw(mu, rng, size):
        return np.column_stack([rng.normal(np.mean(mu), 0.1, 1000), rng.random(1000) < 0.5])

    with pm.Model() as model:
        pm.CustomDist("y", pm.Normal("mu", 0.5, 1), random=draw, observed=np.column_stack([times, choice]))
    check = brt.posterior_check(exact_fit(mu=0.5), model=model, random_seed=1)
    assert row(check, "mean of y[:, 1]")["observed"] == choice.mean()
    assert check.passed if finding is None else any(finding in line for line in check.findings)


def test_by_and_statistics_for_a_model_of_one_s_own():
    rng, side = np.random.default_rng(1), np.arange(400) % 2
    y = rng.normal(0.4 * (side - 0.5), 1)
    with pm.Model() as model:
        pm.Data("side", side)
        pm.Normal("y", pm.Normal("mu"), 1, observed=y)
    options = {"fit": exact_fit(mu=0.0), "model": model, "random_seed": 1}
    assert brt.posterior_check(**options).passed
    check = brt.posterior_check(**options, by="side")
    difference = row(check, "difference in mean of y", "side", "1 - 0")
    assert difference["misfit"] and difference["observed"] == pytest.approx(y[1::2].mean() - y[::2].mean())
    # Under the model the difference has an SD of 0.1.
    assert difference["predicted_upper"] == pytest.approx(stats.norm(0, 0.1).ppf(0.945), abs=0.03)
    assert set(check.densities["level"]) == {"side = 0", "side = 1"}
    stated = brt.posterior_check(**options, statistics={"slope": lambda data: data["y"] @ (side - 0.5)})
    assert row(stated, "slope")["misfit"]
    density = stated.densities
    assert np.trapezoid(density["observed"], density["value"]) == pytest.approx(1, abs=0.01)
    assert density["predicted"].max() == pytest.approx(stats.norm.pdf(0), abs=0.03)
    with pytest.raises(ValueError, match="fits no outcome"):
        brt.posterior_check(**options, by=side[1:])
    with pytest.raises(TypeError, match="must return a number"):
        brt.posterior_check(**options, statistics={"text": str})


def test_an_interaction_and_a_column_that_the_model_lacks_are_found():
    design = brt.latin_square(subjects=20, items=32, conditions={"a": [-0.5, 0.5], "b": [-0.5, 0.5]})
    truth = {"Intercept": 6, "a": 0, "b": 0, "a:b": 0.3, "sigma": 0.3, "sd": 0.2}
    trials = brt.simulate(
        brt.mixed_model("rt ~ a*b + (1|subj)", design, time_unit="ms"), truth, random_seed=1
    )
    trials = trials.assign(half=np.where(trials["a"] == trials["b"], "same", "other")).set_axis(
        trials.index + 5
    )
    fit = brt.sample(
        brt.mixed_model("rt ~ a + b + (1|subj)", trials, time_unit="ms"), draws=200, random_seed=1
    )
    by_half = {"by half": lambda frame: frame.groupby("half")["rt"].mean()}
    check = brt.posterior_check(fit, by=trials["half"][::-1], statistics=by_half, random_seed=1)
    cells = trials.groupby(["a", "b"])["rt"].median()
    interaction = row(check, "difference in median of rt (ms)", "a x b", "(0.5 - (-0.5)) x (0.5 - (-0.5))")
    assert interaction["misfit"] and interaction["observed"] == pytest.approx(cells @ [1, -1, -1, 1])
    assert not row(check, "difference in median of rt (ms)", "a", "0.5 - (-0.5)")["misfit"]
    assert row(check, "difference in mean of rt (ms)", "half", "same - other")["misfit"]
    assert row(check, "by half", "half", "same")["observed"] == trials.query("a == b")["rt"].mean()
    assert len(brt.plot_check(check, statistics="density").axes) == 2
    with pytest.raises(ValueError, match=r"by=frame\['half'\]"):
        brt.posterior_check(fit, by="half")


def test_a_test_is_split_by_a_column_of_its_persons():
    data = joint_data(60, 4, 1, general=False)
    school = pd.Series(np.arange(60) % 3, data.persons, name="school")
    check = brt.prior_check(brt.hm(data), by=school, n_simulations=10, random_seed=1)
    found = row(check, "mean share of the top score", "school", "2")["observed"]
    assert found == pytest.approx(data.scores[2::3].mean())
