"""Score tables against person scores and against a sum over all patterns."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from given_fits import fit_at, simulated
from item_oracle import answers, curves, random_table
from scipy import stats

import bayes_rt as brt


@pytest.mark.parametrize("groups", [1, 2])
def test_the_pcms_table_equals_the_person_scores(groups):
    rng = np.random.default_rng(0)
    record, values, _ = simulated(rng, "pcm", 3000, [2, 3, 4, 2, 3], groups=groups)
    fit = fit_at(record, values, rng, 200, 0.05)
    fit["likelihood_parameters"]["discrimination"][:] = 1
    table, persons = brt.score_table(fit), brt.person_scores(fit).rename(columns={"wle_se": "wle_sd"})
    keys = {"raw_score": record.data.scores.sum(1)}
    if groups > 1:
        keys["group"] = np.array(record.data.group_labels)[record.data.groups]
    looked_up = pd.DataFrame(keys).merge(table, how="left")
    for name in ("ability", "ability_sd", "wle", "wle_sd"):
        np.testing.assert_allclose(looked_up[name], persons[name], atol=1e-4)
    np.testing.assert_allclose(looked_up.ability_upper, persons.ability_upper, atol=0.02)
    by_group = looked_up.groupby(keys.get("group", np.zeros(3000))).raw_score
    np.testing.assert_allclose(
        looked_up.percentile, 100 * (by_group.rank() - 0.5) / by_group.transform("size")
    )
    assert (looked_up.n == looked_up.groupby(list(keys)).n.transform("size")).all()
    from_table = brt.score_table(brt.item_table(fit))
    np.testing.assert_allclose(from_table.ability, table.ability, atol=0.02)


def test_any_items_and_any_subset_equal_a_sum_over_patterns():
    table = random_table(np.random.default_rng(1), ["2pl", "3pl", "gpcm", "grm", "3pl", "2pl"])
    table, nodes = table.assign(ability_mean=0.4, ability_sd=1.3), np.linspace(-12, 12, 24001)
    probabilities = list(curves(table[table.item != "q5"], nodes).values())
    likelihood = np.zeros((len(table), len(nodes)))
    for pattern in itertools.product(*(range(len(p)) for p in probabilities)):
        likelihood[sum(pattern)] += np.prod([p[k] for p, k in zip(probabilities, pattern, strict=True)], 0)
    joint = likelihood * stats.norm.pdf(nodes, 0.4, 1.3)
    posterior, shares = joint / joint.sum(1, keepdims=True), joint.sum(1) / joint.sum()
    result = brt.score_table(table, items="q[0-4]")
    np.testing.assert_allclose(result.ability, posterior @ nodes, atol=1e-5)
    np.testing.assert_allclose(
        result.ability_sd**2, posterior @ nodes**2 - (posterior @ nodes) ** 2, atol=1e-5
    )
    np.testing.assert_allclose(result.ability_lower, nodes[(posterior.cumsum(1) < 0.055).sum(1)], atol=0.005)
    np.testing.assert_allclose(result.percentile, 100 * (shares.cumsum() - shares / 2), atol=1e-4)
    slope = np.gradient(likelihood, nodes, axis=1)
    information = (slope**2 / likelihood).sum(0)
    warm = (slope * np.gradient(slope, nodes, axis=1) / likelihood).sum(0) / (2 * information)
    peaks = (slope / likelihood + warm)[:, 5:-5].cumsum(1).argmax(1) + 5
    np.testing.assert_allclose(result.wle, nodes[peaks], atol=0.003)
    np.testing.assert_allclose(result.wle_sd, information[peaks] ** -0.5, rtol=0.003)
    reported = brt.reported_scores(result, 100, 500)
    np.testing.assert_allclose(reported[["score", "wle_sd"]], result[["ability", "wle_sd"]] * 100 + [500, 0])


def test_percentiles_count_the_persons_with_missing_answers():
    rng = np.random.default_rng(2)
    table = random_table(rng, ["2pl"] * 20)
    frame = answers(rng, table, rng.normal(size=4000))
    # Those who begin badly give up, so that the complete persons are the abler ones.
    gaps = frame.mask((frame.iloc[:, :10].sum(axis=1) < 5).to_numpy()[:, None] & (np.arange(20) >= 15))
    whole, partial = brt.score_table(table, frame), brt.score_table(table, gaps)
    assert partial.n.sum() == len(gaps.dropna()) < 3000
    np.testing.assert_allclose(partial.percentile, whole.percentile, atol=1)


@pytest.mark.parametrize(("builder", "options"), [("bihm", {}), ("hm", {"covariate": True}), ("grm", {})])
def test_a_row_describes_the_true_abilities_of_those_with_its_score(builder, options):
    record, values, truth = simulated(np.random.default_rng(3), builder, 20_000, [2, 3] * 4, **options)
    row = brt.score_table(fit_at(record, values)).iloc[record.data.scores.sum(1)]
    z = pd.Series((truth["ability"] - row.ability.to_numpy()) / row.ability_sd.to_numpy())
    by_score = z.groupby(row.raw_score.to_numpy())
    assert (by_score.mean().abs() * np.sqrt(by_score.size()) < 3.5).all()
    assert z.std() == pytest.approx(1, abs=0.02)


def test_each_group_of_a_concurrent_calibration_gets_the_table_of_its_own_form():
    record, values, _ = simulated(np.random.default_rng(4), "gpcm", 200, [2] * 6, groups=2)
    unseen = np.array([[0, 0, 0, 0, 1, 1], [1, 0, 0, 0, 0, 0]], bool)[record.data.groups]
    data = record.data.with_outcomes(np.where(unseen, -1, record.data.scores))
    table = brt.score_table(fit_at(replace(record, data=data), values)).groupby("group")
    assert table.raw_score.max().tolist() == [4, 5] and table.n.sum().tolist() == [100, 100]


def test_a_long_test_has_rising_abilities_to_both_ends():
    result = brt.score_table(random_table(np.random.default_rng(5), ["2pl", "gpcm"] * 100))
    assert (result[["ability", "wle"]].diff()[1:] > 0).all(axis=None)
