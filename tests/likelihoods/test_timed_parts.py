"""Times by score, hidden scores, skewed times and rapid guessing, against brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from timed_oracle import TimedCase

import bayes_rt as brt
from bayes_rt.backend.kernels import evaluate
from bayes_rt.engines.persons.integrator import DRAWING_RESOLUTION, Integrator
from bayes_rt.engines.persons.states.engine import States
from bayes_rt.parts.tests.time_shapes import bend, unbend

AWKWARD = {"top": 4, "missing": 0.2, "limit": 25, "groups": 2}
BY_SCORE = {"times": "by_score"}
CASES = {
    "by score": ("Line", BY_SCORE),
    "by score, hidden": ("Line", BY_SCORE | AWKWARD),
    "by score, time-outs scored": ("Line", BY_SCORE | AWKWARD | {"time_outs": "scored"}),
    "by score, mostly time-outs": ("Line", BY_SCORE | {"items": 30, "limit": 10}),
    "hidden alone": ("Line", AWKWARD | {"time_outs": "hidden"}),
    "by score, graded": ("States", BY_SCORE | AWKWARD | {"scores": "grm"}),
    "by score, 3PL": ("States", BY_SCORE | {"guessing": True, "limit": 25}),
    "skewed": ("States", AWKWARD | {"skewed_times": True}),
    "guessing": ("States", AWKWARD | {"rapid_guessing": True, "skewed_times": False}),
    "all": ("States", BY_SCORE | AWKWARD | {"rapid_guessing": True, "speed_loadings": True}),
    "all, long": ("States", BY_SCORE | {"rapid_guessing": True, "items": 30, "limit": 40}),
    "bihm by score": ("Plane", BY_SCORE | {"builder": brt.bihm, "top": 3, "scores": "grm"}),
    "bihm, hidden": ("Plane", BY_SCORE | AWKWARD | {"builder": brt.bihm}),
    "bihm, time-outs scored": ("Plane", BY_SCORE | AWKWARD | {"builder": brt.bihm, "time_outs": "scored"}),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    engine, options = CASES[request.param]
    case = TimedCase(**options)
    case.integrator = Integrator(case.model, case.observed, merge=False)
    assert type(case.integrator.engine).__name__ == engine
    case.answers = [case.exact(person) for person in range(len(case.data.scores))]
    return case


def kernel_inputs(integrator, p, around):
    """A grid laid in the graph follows the population. That has no gradient, so it stays where it was."""
    values, base = integrator.values(p), integrator.values(around)
    if isinstance(integrator.engine, States) and not np.array_equal(values[-2], base[-2]):
        values[-2:] = base[-2:]
    return np.concatenate([np.ravel(value) for value in values])


def test_likelihood_and_moments_match_brute_force(case):
    np.testing.assert_allclose(
        case.integrator.log_likelihood(case.p), [answer[0] for answer in case.answers], atol=5e-5
    )
    for name, moments in case.integrator(case.p).moments.items():
        expected = [answer[1][name] for answer in case.answers]
        np.testing.assert_allclose(moments[case.integrator.row_of_person, :2], expected, atol=5e-4)


def test_the_gradient_matches_differences(case):
    def density(p):
        flat = kernel_inputs(case.integrator, p, case.p)
        return flat, *evaluate(case.integrator.engine.density.address, flat, case.integrator.arranged.packed)

    gradient, rng = density(case.p)[2], np.random.default_rng(1)
    for name, values in case.p.items():
        step = 1e-6 * rng.standard_normal(values.shape)
        above, below = (density(case.p | {name: values + sign * step}) for sign in (1, -1))
        assert (above[1] - below[1]) / 2e-6 == pytest.approx(
            gradient @ (above[0] - below[0]) / 2e-6, abs=2e-3
        ), name


def test_draws_of_persons_follow_their_posteriors(case):
    rng, rows = np.random.default_rng(2), case.integrator.row_of_person
    values = case.integrator.values(case.p, DRAWING_RESOLUTION)
    draws = [
        case.integrator.engine.integrate(values, case.integrator.arranged, rng).draws for _ in range(100)
    ]
    for name in draws[0]:
        first, second = np.transpose([answer[1][name] for answer in case.answers])
        z = (np.array([draw[name][rows] for draw in draws]) - first) / np.sqrt(second - first**2)
        assert np.abs(z.mean(0)).max() < 0.4
        assert z.std() == pytest.approx(1, abs=0.1)


def test_the_probabilities_of_guesses_match_brute_force():
    case = TimedCase(**CASES["all"][1])
    engine, rng = States(case.model), np.random.default_rng(3)
    cells, values = engine.guess_cells(case.observed), Integrator(case.model, case.observed).values(case.p)
    arranged = engine.arrange(case.observed, merge=False, list_guesses=True)
    expected = np.array([case.exact(person)[2] for person in range(8)])[cells]
    listed = np.mean([engine.guesses(values, arranged, len(expected), rng) for _ in range(2000)], axis=0)
    np.testing.assert_allclose(listed[0], expected, atol=1e-5)
    np.testing.assert_allclose(listed[1], expected, atol=0.03)


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.integers(2, 25), st.floats(0, 0.5), st.floats(8, 80))
def test_the_tuned_engine_agrees_with_the_sum_over_states(seed, items, missing, limit):
    case = TimedCase(persons=20, items=items, top=3, missing=missing, limit=limit, seed=seed, **BY_SCORE)
    tuned, general = (Integrator(case.model, case.observed, engine=e) for e in (None, States(case.model)))
    np.testing.assert_allclose(tuned.log_likelihood(case.p), general.log_likelihood(case.p), atol=5e-5)


@pytest.mark.parametrize("correlation", [-0.995, 0.98])
def test_a_high_correlation_is_no_wall_where_nearly_all_time_out(correlation):
    case = TimedCase(items=5, limit=6, **BY_SCORE)
    p, values = case.p | {"ability_speed_corr": np.array([correlation])}, []
    for engine in (None, States(case.model)):
        integrator = Integrator(case.model, case.observed, engine=engine)
        inputs = kernel_inputs(integrator, p, p)
        values.append(evaluate(integrator.engine.density.address, inputs, integrator.arranged.packed)[0])
    assert np.isfinite(values).all()
    assert values[0] == pytest.approx(values[1], abs=0.01)


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.integers(2, 40), st.booleans())
def test_a_finer_grid_changes_nothing(seed, items, guessing):
    case = TimedCase(persons=30, items=items, limit=50, seed=seed, skewed_times=True, rapid_guessing=guessing)
    integrator = Integrator(case.model, case.observed)
    usual, fine = (integrator(case.p, resolution=resolution).log_likelihood for resolution in (1, 3))
    np.testing.assert_allclose(usual, fine, atol=5e-4)


@pytest.mark.parametrize("name", ["all", "by score, hidden", "by score, time-outs scored", "bihm, hidden"])
def test_the_simulator_draws_from_the_density(name):
    """At the true parameters the gradient has mean 0 over data sets."""
    gradients = []
    case = TimedCase(persons=300, **CASES[name][1])
    rng = np.random.default_rng(4)
    values = kernel_inputs(Integrator(case.model, case.observed), case.p, case.p)
    for _ in range(40):
        integrator = Integrator(
            case.model, case.model.observed(case.family.simulate(case.data, case.p, rng)[0])
        )
        gradients.append(evaluate(integrator.engine.density.address, values, integrator.arranged.packed)[1])
    # Single values may belong to scores too rare for a t test, so each parameter moves as a whole.
    moves = [
        kernel_inputs(integrator, case.p | {key: value + 1e-7 * direction}, case.p) - values
        for key, value in case.p.items()
        for direction in (1, *rng.standard_normal((3, len(value))))
    ]
    assert np.abs(stats.ttest_1samp(np.array(gradients) @ np.transpose(moves), 0).statistic).max() < 4.5


@given(st.floats(-1.5, 1.5), st.floats(0.5, 2))
def test_bent_residuals_have_mean_0_and_sd_1(skew, tail):
    z, shape = np.linspace(-12, 12, 2401), (np.array(skew), np.array(tail))
    residuals, weights = bend(z, *shape), 0.01 * stats.norm.pdf(z)
    np.testing.assert_allclose([residuals @ weights, residuals**2 @ weights], [0, 1], atol=1e-4)
    np.testing.assert_allclose(unbend(residuals, *shape), z, atol=1e-8)


@pytest.mark.parametrize(("slope", "engagement"), [(6.0, 2.0), (-6.0, 2.0), (5.0, 8.0)])
def test_a_second_mode_of_speed_far_from_the_first_is_found(slope, engagement):
    """Fast times come from a fast person, or from a slow one who guesses; the valley between is deep."""
    case = TimedCase(persons=60, items=5, rapid_guessing=True, skewed_times=False)
    wide = {"speed_sd": 0.9, "engagement_speed": slope, "engagement": engagement, "time_sd": 0.3}
    case.p = case.p | {name: np.full_like(case.p[name], value) for name, value in wide.items()}
    rng = np.random.default_rng(1)
    persons = case.model.population.draw(case.observed, case.p, rng)
    case.data = case.data.with_outcomes(*case.model.respond(case.observed, case.p, persons, rng))
    case.observed = case.model.observed(case.data)
    found = Integrator(case.model, case.observed).log_likelihood(case.p)
    np.testing.assert_allclose(found, [case.exact(person)[0] for person in range(60)], atol=1e-3)


def test_persons_are_drawn_where_sharp_times_leave_no_room_for_a_finer_grid():
    case = TimedCase(items=4, skewed_times=True)
    sharp = {"time_sd": 0.12, "time_tail": 2.6, "time_skew": -0.6, "speed_sd": 1.9, "speed_loading": 1.0}
    p = case.p | {name: np.full_like(case.p[name], value) for name, value in sharp.items()}
    integrator, rng = Integrator(case.model, case.observed, merge=False), np.random.default_rng(1)
    values = integrator.values(p, DRAWING_RESOLUTION)
    assert integrator.engine.integrate(values, integrator.arranged, rng) is None
    drawn, (mean, square) = integrator(p, rng, DRAWING_RESOLUTION).draws, integrator(p).moments["speed"].T[:2]
    assert (np.abs(drawn["speed"] - mean) < 5 * np.sqrt(square - mean**2)).all()
