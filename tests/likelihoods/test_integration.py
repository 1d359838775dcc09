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
from bayes_rt.engines.persons.integrator import (
    DRAWING_RESOLUTION,
    Integrator,
    ItemResponses,
    Sitting,
    draw_persons,
)
from bayes_rt.engines.persons.layout import Structure
from bayes_rt.engines.persons.parameters import ItemModelParameters


@dataclass
class Case:
    items: int = 9
    persons: int = 8
    top: int = 2
    timed: bool = True
    general: bool = False
    graded: bool = False
    rasch: bool = False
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
            rng.integers(2, self.top + 1, self.items), [self.top] + [2] * (self.items - 1)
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
        self.p = ItemModelParameters.of(values)
        self.structure = Structure(self.graded, self.rasch, self.general)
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
        sitting = Sitting.of(design, self.x, self.timed)
        self.law = ItemResponses(self.structure)
        scores, times = self.law.respond(sitting, self.p, draw_persons(sitting, self.p, rng), rng)
        # A perfect scorer and, where cells are missing, a person with nothing at all.
        scores[0] = np.where(scores[0] >= 0, n_categories - 1, -1)
        if self.missing:
            scores[1] = -1
            if self.timed:
                times[1] = np.nan
        self.data = design.with_outcomes(scores, times)
        self.sitting = Sitting.of(self.data, self.x, self.timed)

    def exact(self, person, **grid):
        return integrate_person(self.p, self.data, person, self.graded, self.x, **grid)

    def density(self, values):
        return evaluate(
            self.law.density.address, np.append(values, 1.0), self.law.layout(self.sitting).packed
        )


CASES = {
    "2pl": {"timed": False},
    "pcm, merged": {"timed": False, "rasch": True, "top": 3, "items": 3, "persons": 30},
    "gpcm, missing, groups": {"timed": False, "top": 5, "missing": 0.3, "groups": 2, "covariates": 2},
    "grm, missing": {"timed": False, "top": 5, "graded": True, "missing": 0.2},
    "21 categories": {"timed": False, "top": 21, "items": 4},
    "steep": {"timed": False, "slope": 4, "items": 3},
    "adaptive": {"timed": False, "items": 300, "missing": 0.95},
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
    integrator = Integrator(case.structure, case.sitting)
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
    assert case.density(np.concatenate(case.p))[0] == pytest.approx(ours.sum(), abs=1e-8)


@pytest.mark.parametrize("name", CASES)
def test_gradient_equals_finite_differences(name):
    case, rng = Case(**CASES[name]), np.random.default_rng(1)
    values = np.concatenate(case.p)
    gradient = case.density(values)[1][:-1]
    bounds = np.cumsum([0, *map(len, case.p)])
    for field, start, stop in zip(case.p._fields, bounds, bounds[1:], strict=False):
        step = np.zeros(len(values))
        # Merged persons share a row only because the slopes move together.
        step[start:stop] = 1e-6 * (
            1 if case.rasch and field == "discrimination" else rng.normal(size=stop - start)
        )
        difference = (case.density(values + step)[0] - case.density(values - step)[0]) / 2e-6
        assert gradient @ step / 1e-6 == pytest.approx(difference, rel=1e-4, abs=1e-3), field


@given(
    st.builds(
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
)
def test_any_small_test_equals_brute_force(case):
    ours = Integrator(case.structure, case.sitting).log_likelihood(case.p)
    exact = [
        case.exact(person, nodes=601 if case.timed else 3001, reach=9)[0] for person in range(case.persons)
    ]
    np.testing.assert_allclose(ours, exact, atol=1e-6, rtol=0)


@pytest.mark.parametrize("shift", [-2.5, 1.5])
def test_censoring_that_the_parameters_make_most_unlikely_or_certain(shift):
    case = Case(limit=22, items=40, persons=3)
    case.p = case.p._replace(time_intensity=case.p.time_intensity + shift)
    ours = Integrator(case.structure, case.sitting).log_likelihood(case.p)
    exact = [case.exact(person, nodes=1501, reach=18)[0] for person in range(case.persons)]
    np.testing.assert_allclose(ours, exact, atol=1e-6, rtol=0)


def test_persons_of_a_long_censored_bihm_can_be_drawn():
    case = Case(general=True, limit=30, items=300, persons=3)
    posteriors = Integrator(case.structure, case.sitting, merge=False)(
        case.p, np.random.default_rng(1), DRAWING_RESOLUTION
    )
    for factor, moments in posteriors.moments.items():
        sd = np.sqrt(moments[:, 1] - moments[:, 0] ** 2)
        assert (abs(posteriors.draws[factor] - moments[:, 0]) < 4 * sd).all()


def test_the_grid_widens_for_a_person_far_outside_the_population():
    case = Case(timed=False, items=300, persons=2)
    case.p = case.p._replace(intercept=case.p.intercept - 12, ability_sd=np.array([0.7]))
    ours = Integrator(case.structure, case.sitting).log_likelihood(case.p)
    exact, posteriors = case.exact(0, nodes=6001, reach=30)
    assert posteriors["ability"][0] @ posteriors["ability"][1] > 8
    assert ours[0] == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("name", ["hm, everything", "bihm, everything", "bihm"])
def test_draws_of_a_person_follow_the_exact_posterior(name):
    case, n = Case(**CASES[name]), 4000
    for person in (0, 3):
        integrator = Integrator(case.structure, case.sitting.take(np.full(n, person)), merge=False)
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
    broken = case.p._replace(**{field: np.full_like(getattr(case.p, field), value)})
    assert case.density(np.concatenate(broken))[0] == -np.inf
