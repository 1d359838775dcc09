"""The integrated likelihood against brute-force quadrature, and its gradient against finite differences."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from brute_force import integrate_person
from hypothesis import given
from hypothesis import strategies as st

from bayes_rt.backend.kernels import evaluate
from bayes_rt.data import Covariates, Responses
from bayes_rt.engines.persons import layout
from bayes_rt.engines.persons.general import General
from bayes_rt.engines.persons.integrator import DRAWING_RESOLUTION, Integrator
from bayes_rt.engines.persons.layout import FIELDS
from bayes_rt.models.builders import item_model_of
from bayes_rt.models.record import Record


@dataclass
class Case:
    items: int = 9
    persons: int = 8
    top: int = 2
    least: int = 2
    timed: bool = True
    general: bool = False
    graded: bool = False
    rasch: bool = False
    guessing: bool = False
    missing: float = 0.0
    limit: float = np.inf
    groups: int = 1
    covariates: int = 0
    slope: float = 1.3
    rho: float = 0.5
    seed: int = 0

    def __post_init__(self):
        rng = np.random.default_rng(self.seed)
        shape = (self.persons, self.items)
        n_categories = np.maximum(
            rng.integers(self.least, self.top + 1, self.items), [self.top] + [2] * (self.items - 1)
        )
        steps = [rng.normal(0, 1.5, k - 1) for k in n_categories]
        values = {
            "discrimination": np.ones(self.items)
            if self.rasch
            else self.slope * rng.lognormal(0, 0.4, self.items),
            "intercept": np.concatenate([-np.sort(own) if self.graded else own for own in steps]),
            "ability_mean": rng.normal(0, 1, self.groups),
            "ability_sd": rng.uniform(0.6, 1.6, self.groups),
            "ability_effect": rng.normal(0, 0.7, self.covariates),
        }
        if self.timed:
            values |= {
                "time_intensity": rng.normal(3, 0.4, self.items),
                "time_sd": rng.uniform(0.25, 0.7, self.items),
                "speed_loading": rng.uniform(0.6, 1.4, self.items),
                "speed_mean": rng.normal(0, 0.2, self.groups),
                "speed_sd": np.array([0.35]),
                "speed_effect": rng.normal(0, 0.2, self.covariates),
            }
        if self.general:
            values["general_score_loading"] = rng.normal(0.3, 1, self.items)
            values["general_time_loading"] = rng.normal(0, 0.25, self.items)
        elif self.timed:
            values["ability_speed_corr"] = np.array([self.rho])
        if self.guessing:
            values["guessing"] = np.where(n_categories == 2, rng.uniform(0.05, 0.4, self.items), 0)
        self.p = {name: value for name, value in values.items() if len(value)}
        self.x = Covariates(rng.normal(size=(self.persons, self.covariates)), tuple("xyz"[: self.covariates]))
        design = Responses(
            scores=-(rng.random(shape) < self.missing).astype(int),
            n_categories=n_categories,
            persons=pd.RangeIndex(self.persons),
            items=tuple(map(str, range(self.items))),
            times=np.where(rng.random(shape) < self.missing, np.nan, 1.0) if self.timed else None,
            time_unit="s",
            time_limit=self.limit,
            groups=np.arange(self.persons) % self.groups,
            group_labels=tuple(map(str, range(self.groups))),
        )
        part = "pcm" if self.rasch else "grm" if self.graded else "gpcm"
        options = {"scores": part, "guessing": self.guessing} | ({"general": "free"} if self.general else {})
        self.model = item_model_of(Record("hm" if self.timed else part, options, {}, design, self.x))
        asked = self.model.observed(design)
        scores, times = self.model.respond(asked, self.p, self.model.population.draw(asked, self.p, rng), rng)
        # A perfect scorer and, where cells are missing, a person with nothing at all.
        scores[0] = np.where(scores[0] >= 0, n_categories - 1, -1)
        if self.missing:
            scores[1] = -1
            if self.timed:
                times[1] = np.nan
        self.data = design.with_outcomes(scores, times)
        self.observed = self.model.observed(self.data)

    def exact(self, person, **grid):
        return integrate_person(self.p, self.data, person, self.graded, self.x, **grid)

    def density(self, p, resolution=1.0):
        """The kernel's value, and its gradient by each parameter that it is given as it is."""
        integrator = Integrator(self.model, self.observed)
        values = np.concatenate([np.ravel(value) for value in integrator.values(p, resolution)])
        value, gradient = evaluate(integrator.engine.density.address, values, integrator.arranged.packed)
        names = [name for name in FIELDS if name in p]
        return value, dict(
            zip(names, np.split(gradient, np.cumsum([len(p[n]) for n in names])), strict=False)
        )


CASES = {
    "2pl": {"timed": False},
    "pcm, merged": {"timed": False, "rasch": True, "top": 3, "items": 3, "persons": 30},
    "gpcm, missing, groups": {"timed": False, "top": 5, "missing": 0.3, "groups": 2, "covariates": 2},
    "grm, missing": {"timed": False, "top": 5, "graded": True, "missing": 0.2},
    "21 categories": {"timed": False, "top": 21, "items": 4},
    "steep": {"timed": False, "slope": 4, "items": 3},
    "adaptive": {"timed": False, "items": 300, "missing": 0.95},
    "3pl": {"timed": False, "guessing": True, "items": 30},
    "3pl, steep": {"timed": False, "guessing": True, "slope": 4, "items": 20},
    "3pl beside gpcm items": {"timed": False, "guessing": True, "top": 4, "missing": 0.3, "groups": 2},
    "3pl hm, everything": {"guessing": True, "limit": 30, "missing": 0.2, "groups": 2, "covariates": 1},
    "hm, limits by item": {"limit": np.array([15, 30, np.inf] * 3)},
    "hm": {},
    "hm, missing": {"missing": 0.5},
    "hm, sparse": {"items": 200, "missing": 0.95},
    "hm, censored": {"limit": 30},
    "hm, mostly censored": {"limit": 12, "rho": -0.9},
    "hm, all censored": {"limit": 2, "items": 30, "persons": 4},
    "hm, censored and tightly tied": {"limit": 25, "items": 2, "rho": 0.98},
    "hm, everything": {"limit": 30, "missing": 0.3, "top": 4, "graded": True, "groups": 3, "covariates": 1},
    "hm, 400 items": {"items": 400, "persons": 3},
    "hm, 400 items, censored": {"items": 400, "persons": 3, "limit": 40},
    "1,400 items": {"timed": False, "items": 1400, "persons": 3},
    "bihm": {"general": True},
    "bihm, 200 items": {"general": True, "items": 200, "persons": 4},
    "bihm, censored": {"general": True, "limit": 30},
    "bihm, mostly censored": {"general": True, "limit": 10, "items": 20, "persons": 5},
    "bihm, gpcm": {"general": True, "top": 4, "missing": 0.2},
    "bihm, everything": {
        "general": True,
        "limit": 30,
        "missing": 0.3,
        "top": 4,
        "graded": True,
        "groups": 2,
        "covariates": 1,
    },
}


@pytest.mark.parametrize("name", CASES)
def test_each_persons_likelihood_and_moments_equal_brute_force(name):
    case = Case(**CASES[name])
    integrator = Integrator(case.model, case.observed)
    tolerance = 1e-5 if case.general else 1e-6
    ours = integrator.log_likelihood(case.p)
    moments = integrator(case.p).moments
    nodes = 301 if case.general else 1201 if case.timed else 4001
    for person in range(case.persons):
        exact, posteriors = case.exact(person, nodes=nodes)
        assert ours[person] == pytest.approx(exact, abs=tolerance)
        for factor, (grid, weights) in posteriors.items():
            expected = [weights @ grid**power for power in (1, 2, 3, 4)]
            np.testing.assert_allclose(
                moments[factor][integrator.row_of_person[person]], expected, rtol=1e-3, atol=1e-4
            )
    # Slopes near 9 need a finer grid of the general engine, which the integrator has found by itself.
    resolution = 2.0 if name == "3pl, steep" else 1.0
    assert case.density(case.p, resolution)[0] == pytest.approx(ours.sum(), abs=1e-8)


@pytest.mark.parametrize("name", CASES)
def test_gradient_equals_finite_differences(name):
    case, rng = Case(**CASES[name]), np.random.default_rng(1)
    gradients = case.density(case.p)[1]
    for name, gradient in gradients.items():
        # The general engine's items get their gradient from the graph, which the contract test checks.
        if case.guessing and name in ("discrimination", "intercept"):
            continue
        # Merged persons share a row only because the slopes move together.
        step = (
            np.ones(len(gradient))
            if case.rasch and name == "discrimination"
            else rng.normal(size=len(gradient))
        )
        above, below = (case.density(case.p | {name: case.p[name] + h * step})[0] for h in (1e-6, -1e-6))
        assert gradient @ step == pytest.approx((above - below) / 2e-6, rel=1e-4, abs=1e-3), name


SMALL_TESTS = st.builds(
    Case,
    items=st.integers(1, 12),
    persons=st.just(4),
    top=st.integers(2, 6),
    timed=st.booleans(),
    graded=st.booleans(),
    missing=st.sampled_from([0, 0.4]),
    limit=st.sampled_from([np.inf, 25]),
    slope=st.floats(0.1, 3),
    rho=st.floats(-0.98, 0.98),
    seed=st.integers(0, 10_000),
)


@given(SMALL_TESTS)
def test_the_tuned_engine_equals_the_general_one(case):
    tuned = Integrator(case.model, case.observed)
    general = Integrator(case.model, case.observed, engine=General(case.model))
    assert not isinstance(tuned.engine, General)
    np.testing.assert_allclose(
        tuned.log_likelihood(case.p), general.log_likelihood(case.p), atol=1e-6, rtol=0
    )


@pytest.mark.parametrize("name", ["bihm", "bihm, everything"])
def test_the_plane_equals_the_general_engine_where_the_general_factor_is_idle(name):
    plane, line = Case(**CASES[name]), Case(**CASES[name] | {"general": False})
    shared = {name: value for name, value in plane.p.items() if not name.startswith("general")}
    idle = {name: 0 * value for name, value in plane.p.items()} | shared
    general = Integrator(line.model, plane.observed, engine=General(line.model))
    np.testing.assert_allclose(
        Integrator(plane.model, plane.observed).log_likelihood(idle),
        general.log_likelihood(shared | {"ability_speed_corr": np.zeros(1)}),
        atol=1e-5,
    )


@given(SMALL_TESTS)
def test_any_small_test_equals_brute_force(case):
    ours = Integrator(case.model, case.observed).log_likelihood(case.p)
    exact = [
        case.exact(person, nodes=601 if case.timed else 3001, reach=9)[0] for person in range(case.persons)
    ]
    np.testing.assert_allclose(ours, exact, atol=1e-6, rtol=0)


@pytest.mark.parametrize("options", [{"graded": True, "top": 4, "least": 3}, {"guessing": True}])
def test_rows_for_blocks_of_items_change_nothing(options, monkeypatch):
    case = Case(persons=3000, items=13, missing=0.1, limit=30, groups=2, **options)
    values, sizes = [], []
    for most in (1000, 0):
        monkeypatch.setattr(layout, "_MOST_ROWS", most)
        integrator = Integrator(case.model, case.observed)
        flat = np.concatenate([np.ravel(value) for value in integrator.values(case.p)])
        values.append(
            np.append(*evaluate(integrator.engine.density.address, flat, integrator.arranged.packed))
        )
        sizes.append(integrator.arranged.packed.size)
    assert sizes[0] < sizes[1]
    np.testing.assert_allclose(*values, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("shift", [-2.5, 1.5])
def test_censoring_that_the_parameters_make_most_unlikely_or_certain(shift):
    case = Case(limit=22, items=40, persons=3)
    case.p["time_intensity"] += shift
    ours = Integrator(case.model, case.observed).log_likelihood(case.p)
    exact = [case.exact(person, nodes=1501, reach=18)[0] for person in range(case.persons)]
    np.testing.assert_allclose(ours, exact, atol=1e-6, rtol=0)


def test_persons_of_a_long_censored_bihm_can_be_drawn():
    case = Case(general=True, limit=30, items=300, persons=3)
    posteriors = Integrator(case.model, case.observed, merge=False)(
        case.p, np.random.default_rng(1), DRAWING_RESOLUTION
    )
    for factor, moments in posteriors.moments.items():
        sd = np.sqrt(moments[:, 1] - moments[:, 0] ** 2)
        assert (abs(posteriors.draws[factor] - moments[:, 0]) < 4 * sd).all()


@pytest.mark.parametrize("guessing", [False, True])
def test_the_grid_widens_for_a_person_far_outside_the_population(guessing):
    case = Case(timed=False, items=300, persons=2, guessing=guessing)
    case.p |= {"intercept": case.p["intercept"] - 12, "ability_sd": np.array([0.7])}
    ours = Integrator(case.model, case.observed).log_likelihood(case.p)
    exact, posteriors = case.exact(0, nodes=6001, reach=30)
    assert posteriors["ability"][0] @ posteriors["ability"][1] > 8
    assert ours[0] == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("name", ["hm, everything", "bihm, everything", "bihm"])
def test_draws_of_a_person_follow_the_exact_posterior(name):
    case, n = Case(**CASES[name]), 4000
    for person in (0, 3):
        integrator = Integrator(case.model, case.observed.take(np.full(n, person)), merge=False)
        draws = integrator(case.p, np.random.default_rng(person), DRAWING_RESOLUTION).draws
        for factor, (grid, weights) in case.exact(person)[1].items():
            uniform = np.interp(np.sort(draws[factor]), grid, weights.cumsum() - weights / 2)
            assert np.abs(uniform - np.arange(n) / n).max() < 2 / np.sqrt(n)  # Kolmogorov's 0.07% point


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("ability_sd", 0),
        ("time_sd", -1),
        ("ability_speed_corr", 1),
        ("intercept", np.nan),
        ("discrimination", 1e9),
    ],
)
def test_impossible_parameters_have_no_density(field, value):
    case = Case(limit=30)
    assert case.density(case.p | {field: np.full_like(case.p[field], value)})[0] == -np.inf
