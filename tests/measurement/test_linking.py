import itertools
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from given_fits import fit_at, simulated
from hypothesis import given
from hypothesis import strategies as st
from item_oracle import answers, curves, expected_total, on_new_scale, random_table, table_of
from scipy.optimize import minimize

import bayes_rt as brt
from bayes_rt.measurement.items.bank import item_bank
from bayes_rt.measurement.linking.constants import METHODS

MIXED = ["2pl", "3pl", "gpcm", "grm"] * 2


@pytest.fixture
def table():
    return random_table(np.random.default_rng(0), MIXED)


def noisy(table, rng, sd=0.08):
    """Estimates of a table's items, each with an error in its slope and its location."""
    codes = pd.factorize(table.item)[0]
    slope, shift = rng.normal(0, sd, (2, codes.max() + 1))[:, codes]
    return table.assign(
        discrimination=table.discrimination * np.exp(slope), difficulty=table.difficulty + shift
    )


def posterior(table, rng, sd=0.08, draws=400):
    """Draws around an estimate whose own error has the same normal law, as a calibrated posterior's does."""
    bank = item_bank(table)
    slope, level = rng.normal(0, sd, (2, draws + 1, len(bank.items)))
    return replace(
        bank,
        discrimination=bank.discrimination * np.exp(slope[0] + slope[1:]),
        intercept=bank.intercept + (level[0] + level[1:])[:, bank.step_items],
    )


def peer_forms(reference_data, name):
    peer = json.loads((reference_data / f"linking_{name}.json").read_text())
    x, y = peer["form_x"], peer["form_y"]
    pairs = {x[pair["x"] - 1]["item"]: y[pair["y"] - 1]["item"] for pair in peer["common_items_1based"]}

    def link(setting, method):
        options = {key: setting[key] for key in ("symmetric", "theta", "weights")}
        exclude = [x[place - 1]["item"] for place in setting["anchors_dropped_x"]]
        forms = table_of(x, D=peer["D"]), table_of(y, D=peer["D"])
        return brt.link(*forms, method, anchors=pairs, exclude=exclude, **options)

    return peer, link


@pytest.mark.parametrize("name", ["kb04", "mixed"])
def test_constants_match_plink(reference_data, name):
    peer, link = peer_forms(reference_data, name)
    for setting, method in itertools.product(peer["linking"], METHODS):
        expected = setting["haebara_all_categories"] if method == "haebara" else setting["constants"][method]
        result = link(setting, method)
        np.testing.assert_allclose([result.A, result.B], [expected["A"], expected["B"]], atol=1e-5)


@pytest.mark.parametrize("name", ["kb04", "mixed"])
def test_conversion_tables_match_plink(reference_data, name):
    peer, link = peer_forms(reference_data, name)
    for case in peer["equating"]:
        setting = next(each for each in peer["linking"] if each["name"] == case["constants_from"])
        result = link(setting, {"SL": "stocking_lord", "MS": "mean_sigma"}[case["method"]])
        anchors = "internal" if case["anchors_count_in_score"] else "external"
        expected = pd.DataFrame(case["table"])
        true = brt.equate(result, anchors=anchors)
        observed = brt.equate(result, "observed_score", anchors=anchors, **case["population"])
        np.testing.assert_allclose(true.equated, expected.true_score_y, atol=1e-4)
        np.testing.assert_allclose(true.ability, expected.check_theta.astype(float), atol=1e-4)
        np.testing.assert_allclose(observed.equated, expected.check_observed_score_y, atol=1e-4)
        np.testing.assert_allclose(observed.proportion, expected.check_f_x, atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_kolen_and_brennans_outlier_is_flagged(reference_data, method):
    peer, link = peer_forms(reference_data, "kb04")
    result = link(peer["linking"][0], method)
    without = peer["linking"][3]["constants"][method]
    assert result.flagged == ["x27"]
    left_out = result.anchors.loc["x27", ["A_without", "B_without"]].astype(float)
    np.testing.assert_allclose(left_out, [without["A"], without["B"]], atol=1e-5)
    peer, link = peer_forms(reference_data, "mixed")
    assert link(peer["linking"][1], method).flagged == []


@given(st.integers(0, 10**6), st.floats(0.4, 2.5), st.floats(-2, 2), st.sampled_from(METHODS))
def test_an_exact_change_of_scale_is_recovered(seed, A, B, method):
    table = random_table(np.random.default_rng(seed), MIXED)
    new = on_new_scale(table, A, B)
    result = brt.link(new.assign(discrimination=new.discrimination / 1.7, D=1.7).iloc[::-1], table, method)
    np.testing.assert_allclose([result.A, result.B], [A, B], atol=1e-6)
    assert result.flagged == []
    for way in ("true_score", "observed_score"):
        conversion = brt.equate(result, way)
        np.testing.assert_allclose(conversion.equated, conversion.score, atol=1e-4)


@pytest.mark.parametrize("method", ["haebara", "stocking_lord"])
def test_curve_methods_find_the_minimum_of_their_criterion(table, method):
    new = noisy(on_new_scale(table, 1.4, -0.7), np.random.default_rng(1), 0.4)
    theta = np.linspace(-3, 3, 13)

    def criterion(point):
        moved = (theta - point[1]) / point[0]
        if method == "stocking_lord":
            return ((expected_total(new, moved) - expected_total(table, theta)) ** 2).sum()
        ours, theirs = curves(new, moved), curves(table, theta)
        return sum(((ours[name] - theirs[name]) ** 2).sum() for name in ours)

    result = brt.link(new, table, method, theta=theta)
    np.testing.assert_allclose([result.A, result.B], minimize(criterion, [1, 0]).x, atol=1e-4)
    there, back = (brt.link(*pair, method, symmetric=True) for pair in ((new, table), (table, new)))
    np.testing.assert_allclose([back.A, back.B], [1 / there.A, -there.B / there.A], atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_rasch_family_links_by_a_shift(method):
    table = random_table(np.random.default_rng(2), ["rasch", "pcm"] * 3)
    new = table.assign(difficulty=1.1 * table.difficulty - 0.6)
    result = brt.link(new, table, method)
    assert result.A == 1
    assert pytest.approx((table.difficulty - new.difficulty).mean(), abs=0.05) == result.B


def test_a_chain_composes_its_links():
    pool = random_table(np.random.default_rng(3), MIXED * 2)
    scales = {"w": (0.8, -0.4), "x": (1.3, 0.5), "y": (1, 0), "z": (1.1, 0.9)}
    forms = {
        name: on_new_scale(pool[pool.item.isin([f"q{j}" for j in range(3 * k, 3 * k + 6)])], *scale)
        for k, (name, scale) in enumerate(scales.items())
    }
    links = brt.link_forms(forms, "y", chain=True)
    for name, scale in scales.items():
        np.testing.assert_allclose([links[name].A, links[name].B], scale, atol=1e-6)
        assert "theta[y] = A * theta" in repr(links[name])
    assert links["w"].via == ("x",)
    expected = pool[pool.item.isin(forms["w"].item)].difficulty
    np.testing.assert_allclose(brt.linked_items(links["w"]).difficulty, expected, atol=1e-6)
    np.testing.assert_allclose(links["x"].curves.after, links["x"].curves.reference, atol=1e-6)
    with pytest.raises(ValueError, match="'w' and 'y' have 0 anchors"):
        brt.link_forms(forms, "y")


def test_a_middle_forms_error_cancels_along_a_chain(table):
    middle = posterior(table, np.random.default_rng(4))
    links = brt.link_forms({"x": table, "y": middle, "z": table}, "z", "mean_mean", chain=True)
    assert links["y"].A_sd > 0.02
    assert links["x"].A_sd < 1e-12


def test_draws_are_paired_at_random_but_reproducibly(table):
    draws = posterior(table, np.random.default_rng(5))
    one, both = brt.link(draws, table), brt.link(draws, draws)
    assert both.B_sd == pytest.approx(np.sqrt(2) * one.B_sd, rel=0.15)
    np.testing.assert_array_equal(both.B_draws, brt.link(draws, draws).B_draws)
    assert not np.allclose(both.B_draws, brt.link(draws, draws, random_seed=1).B_draws)
    assert one.constants.mcse["B"] == pytest.approx(one.B_sd / 20, rel=0.4)


def test_drift_tests_are_calibrated_and_find_a_shifted_anchor():
    rng = np.random.default_rng(6)
    table = random_table(rng, ["2pl"] * 8 + ["grm"] * 2)
    new = on_new_scale(table, 1.2, 0.5)
    shifted = table.assign(difficulty=table.difficulty + (table.item == "q3"))
    sound = [brt.link(posterior(new, rng), posterior(table, rng), "mean_mean").anchors for _ in range(60)]
    # Both bounds are the 99.9% limits of the binomial at the nominal rates.
    assert 0.06 < np.mean([anchors.p_value < 0.1 for anchors in sound]) < 0.14
    assert sum(anchors.flagged.any() for anchors in sound) <= 9
    for sources in itertools.product(
        (posterior(new, rng), noisy(new, rng, 0.04)), (posterior(shifted, rng), shifted)
    ):
        assert "Drifting but used: 'q3'" in repr(brt.link(*sources))
        cleaned = brt.link(*sources, exclude="flagged")
        assert not cleaned.anchors.used["q3"]
        np.testing.assert_array_equal(cleaned.A_draws, brt.link(*sources, exclude=cleaned.flagged).A_draws)


def test_observed_score_distribution_equals_enumeration(table):
    small = table[table.item.isin(["q0", "q1", "q2", "q3"])]
    theta = [-1, 0.5]
    weights = np.array([0.3, 0.7])
    probabilities = list(curves(small, theta).values())
    expected = np.zeros(len(small) + 1)
    for pattern in itertools.product(*(range(len(p)) for p in probabilities)):
        expected[sum(pattern)] += (
            np.prod([p[k] for p, k in zip(probabilities, pattern, strict=True)], 0) @ weights
        )
    result = brt.equate(
        table, "observed_score", items="q[0-3]", reference_items="q*", theta=theta, weights=weights
    )
    np.testing.assert_allclose(result.proportion, expected, atol=1e-9)


def test_a_long_test_equates_to_itself_in_both_tails():
    table = random_table(np.random.default_rng(7), ["2pl"] * 150)
    result = brt.equate(brt.link(table, table, "mean_mean"), "observed_score", theta=[-0.5, 0, 0.5])
    np.testing.assert_allclose(result.equated, result.score, atol=1e-6)


def test_abilities_move_to_the_reference_and_reporting_scales(table):
    link = brt.link(posterior(on_new_scale(table, 1.2, 0.5), np.random.default_rng(8)), table)
    scores = pd.DataFrame(
        {"ability": [-1.0, 2.0], "ability_sd": 0.3, "wle": 1.0, "speed": 7.0}, ["ann", "bo"]
    )
    linked = brt.linked_scores(link, scores)
    draws = np.outer(link.A_draws, scores.ability) + link.B_draws[:, None]
    np.testing.assert_allclose(linked.ability, draws.mean(0))
    np.testing.assert_allclose(linked.ability_sd**2, (0.3 * link.A) ** 2 + draws.var(0, ddof=1))
    reported = brt.reported_scores(linked, 100, 500, limits=(200, 700))
    np.testing.assert_allclose(reported.score, [500 + 100 * linked.ability["ann"], 700])
    np.testing.assert_allclose(reported.score_sd, 100 * linked.ability_sd)
    np.testing.assert_allclose(reported.wle, 500 + 100 * (link.A + link.B))
    assert reported.speed.tolist() == [7, 7]
    assert scores.ability.tolist() == [-1, 2]
    with pytest.raises(ValueError, match="linked already"):
        brt.linked_scores(link, linked)


@pytest.mark.parametrize("correlation", [1.0, 0.5])
def test_anchor_check_recovers_the_correlation_of_the_traits(correlation):
    rng = np.random.default_rng(9)
    first, second = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 3000).T
    listening = answers(rng, random_table(rng, ["2pl"] * 20, "listening"), first)
    speaking = answers(rng, random_table(rng, ["grm"] * 3, "speaking", steps=3), second)
    data = brt.Responses.from_wide(listening.join(speaking), scores="*ing*")
    check = brt.anchor_check(data, "listening*")
    assert check.correlation == pytest.approx(listening.sum(axis=1).corr(speaking.sum(axis=1)))
    assert check.disattenuated == pytest.approx(correlation, abs=0.06)
    assert check.passed == (correlation == 1)
    two = brt.anchor_check(data, "listening*", subtests={"l": "listening*", "s": "speaking*"})
    np.testing.assert_allclose(two.eigenvalues, [1 + check.correlation, 1 - check.correlation])


@pytest.mark.parametrize("method", METHODS)
def test_anchors_that_rest_on_the_prior_stay_out_of_the_constants(method):
    rng = np.random.default_rng(10)
    record, values, _ = simulated(rng, "gpcm", 500, [2] * 6 + [3])
    truth = brt.item_table(fit_at(record, values))
    reference = on_new_scale(truth, 1 / 1.12, -0.3 / 1.12).drop(columns=["count", "n_answered"])
    scores, intercept = record.data.scores.copy(), values["intercept"].copy()
    # All get the first item right, all but two the second, and the prior puts both far out.
    scores[:, 0], scores[:, 1], intercept[:2] = 1, np.arange(500) > 1, (7, 6)
    if method.startswith("mean"):
        scores[:, 6], intercept[-1] = scores[:, 6].clip(max=1), -6
    changed = replace(record, data=record.data.with_outcomes(scores))
    fit = fit_at(changed, values | {"intercept": intercept}, rng, 50, 1e-5)
    for new in (fit, brt.item_table(fit)):
        link = brt.link(new, reference, method)
        np.testing.assert_allclose([link.A, link.B], [1.12, 0.3], atol=1e-3)
        assert link.anchors.rests_on_prior.tolist() == [True] * 2 + [False] * 5
        assert "one score: 'item1', 'item2'" in repr(link)
        back = brt.link(reference, new, method)
        np.testing.assert_allclose(back.A, 1 / 1.12, atol=1e-3)
    with pytest.raises(ValueError, match=r"Too few anchors.*'item1', 'item2' cannot serve"):
        brt.link(fit, reference, method, anchors="item[1-4]")


def test_a_tables_population_moves_with_its_items_and_serves_observed_scores(table):
    new = on_new_scale(table, 1.2, 0.5).assign(ability_mean=0.25, ability_sd=1.5)
    link = brt.link(new, table)
    moved = brt.linked_items(link)
    np.testing.assert_allclose(moved[["ability_mean", "ability_sd"]], [[0.8, 1.8]] * len(table), atol=1e-6)
    frame = answers(np.random.default_rng(0), table, np.zeros(5))
    np.testing.assert_allclose(
        brt.person_scores(moved, frame).ability, 1.2 * brt.person_scores(new, frame).ability + 0.5, atol=1e-5
    )
    theta = np.linspace(-12, 12, 241)
    stated = brt.equate(
        link, "observed_score", theta=theta, weights=np.exp(-0.5 * ((theta - 0.8) / 1.8) ** 2)
    )
    np.testing.assert_allclose(
        brt.equate(link, "observed_score", population="new").proportion, stated.proportion, atol=1e-6
    )


def test_unusable_anchors_get_a_message_and_a_remedy(table):
    flat = table.assign(discrimination=table.discrimination.mask(table.item == "q0", 0.02))
    shorter = table.drop(table.index[table.item == "q2"][-1])
    for new, method, name, message in [
        (flat, "mean_sigma", "q0", "near zero"),
        (flat, "mean_mean", "q0", "near zero"),
        (shorter, "haebara", "q2", "number of categories"),
        (table.assign(model=table.model.mask(table.item == "q3", "gpcm")), "haebara", "q3", "grm items"),
    ]:
        with pytest.raises(ValueError, match=f"(?=.*'{name}')(?=.*{message}).*exclude="):
            brt.link(new, table, method)
        assert "A = 1.0000\nB = " in repr(brt.link(new, table, method, exclude=[name]))
    with pytest.raises(ValueError, match=r"Too few anchors.*min_anchors="):
        brt.link(table, table, anchors=["q0", "q1"])
    with pytest.raises(ValueError, match="do not vary"):
        brt.link(table, table, "mean_sigma", anchors="q0", min_anchors=1)
    with pytest.raises(ValueError, match="cover that scale"):
        brt.link(table, on_new_scale(table, 0.01, -5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "stocking-lord"}, "Did you mean 'stocking_lord'"),
        ({"exclude": ["q11"]}, "Did you mean 'q1'"),
        ({"anchors": {"q0": "q1", "q1": "q1"}}, "pairs two items"),
        ({"weights": [1, 2]}, "needs theta="),
        ({"theta": [0, 1], "weights": [1]}, "pair up"),
        ({"theta": [0]}, "two different abilities"),
        ({"symetric": True}, "Did you mean 'symmetric'"),
    ],
)
def test_bad_options_are_named(table, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        brt.link(table, table, **options)
