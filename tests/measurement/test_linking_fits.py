"""Item tables, links and conversions of real fits."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from item_oracle import answers, expected_total, random_table

import bayes_rt as brt

SHIFTS = {"A": 0.0, "B": -0.6, "C": 0.4, "D": 0.8}
PERSONS = 1000


def fit_frame(frame, seed=1, group=None, **options):
    data = brt.Responses.from_wide(frame, scores=[name for name in frame if name != group], group=group)
    return brt.sample(brt.grm(data, **options), draws=500, chains=2, random_seed=seed, progress=False)


@pytest.fixture(scope="module")
def speaking():
    """Four forms of three rated tasks with one listening section; "abler" is form D, 0.5 SD up."""
    rng = np.random.default_rng(1)
    listening = random_table(rng, ["2pl"] * 40, "listening")
    tables = {}
    frames = {}
    for name, shift in SHIFTS.items():
        tasks = random_table(rng, ["grm"] * 3, f"task{name}", steps=4)
        tasks["difficulty"] = np.tile([-1.5, -0.5, 0.5, 1.5], 3) + shift
        tables[name] = pd.concat([listening, tasks], ignore_index=True)
        frames[name] = answers(rng, tables[name], rng.normal(0, 1, PERSONS))
    frames["abler"] = answers(rng, tables["D"], rng.normal(0.5, 1, PERSONS))
    return tables, frames, {name: fit_frame(frame) for name, frame in frames.items()}


@pytest.fixture(scope="module")
def links(speaking):
    return brt.link_forms(speaking[2], "A")


def test_linking_removes_the_forms_differences_and_keeps_the_groups(speaking, links):
    frames = speaking[1]
    means = brt.group_means(links, anchors="external").set_index("form")
    random = means.loc[["B", "C", "D"]]
    assert ((random.score_before - means.score_before["A"]).abs() > 4 * random.score_before_se).all()
    assert (random.score_gap.abs() < 3 * random.score_gap_sd).all()
    assert (random.ability_gap.abs() < 3 * random.ability_gap_sd).all()
    assert means.ability_gap["abler"] == pytest.approx(0.5, abs=3 * means.ability_gap_sd["abler"])
    # The gap's error is mostly that of two sample means.
    np.testing.assert_allclose(random.ability_gap_sd, np.sqrt(2 / PERSONS), rtol=0.25)
    for name, link in links.items():
        raw = frames[name].filter(like="task").sum(axis=1)
        table = brt.equate(link, "observed_score", anchors="external", population="new")
        assert raw.mean() == pytest.approx(means.score_before[name])
        assert table.equated[raw].mean() == pytest.approx(means.score_after[name], abs=0.1)
        assert brt.anchor_check(speaking[2][name], "listening*").passed


def test_linked_items_and_curves_recover_the_truth(speaking, links):
    truth, linked = speaking[0]["D"], brt.linked_items(links["abler"])
    for name in ("discrimination", "difficulty"):
        assert 0.6 < np.sqrt((((linked[name] - truth[name]) / linked[f"{name}_sd"]) ** 2).mean()) < 1.5
    curves = links["abler"].curves
    true_curve = expected_total(truth[truth.item.str.startswith("listening")], curves.theta)
    assert ((curves.after - true_curve).abs() < 4 * curves.after_sd).all()
    assert (curves.before - true_curve).max() > 3


def test_a_fits_item_table_summarises_its_posterior(speaking):
    frame, fit = speaking[1]["A"], speaking[2]["A"]
    table = brt.item_table(fit, prob=0.8)
    draws = fit["posterior"]["discrimination"]
    first = table[table.step == 1]
    np.testing.assert_allclose(first.discrimination, draws.mean(["chain", "draw"]))
    np.testing.assert_allclose(first.discrimination_lower, draws.quantile(0.1, ["chain", "draw"]))
    np.testing.assert_allclose(table.thurstonian_threshold_upper, table.difficulty_upper)
    assert table["count"].tolist() == [(frame[row.item] == row.step).sum() for row in table.itertuples()]
    back = brt.link(table, fit)
    np.testing.assert_allclose([back.A, back.B], [1, 0], atol=0.02)


def test_concurrent_and_fixed_anchor_calibration_agree_with_the_link(speaking, links):
    _, frames, fits = speaking
    stacked = pd.concat([frames[name].assign(form=name) for name in ("A", "abler")], ignore_index=True)
    together = fit_frame(stacked, group="form")
    anchors = brt.item_table(fits["A"]).query("item.str.startswith('listening')")
    fixed = fit_frame(frames["abler"], fixed_items=anchors)
    link = links["abler"]
    for table in map(brt.population_table, (together, fixed)):
        mean, sd = (table.filter(like=name, axis=0).iloc[-1] for name in ("ability_mean", "ability_sd"))
        assert mean["mean"] == pytest.approx(link.B, abs=link.B_sd)
        assert sd["mean"] == pytest.approx(link.A, abs=link.A_sd)
        assert mean.ess_bulk > 100
    direct = brt.equate(together, items="taskD*", reference_items="taskA*")
    linked = brt.equate(link, anchors="external")
    assert ((direct.equated - linked.equated).abs() <= linked.equated_sd).all()
    np.testing.assert_allclose(direct.equated_sd, linked.equated_sd, rtol=0.3)


def test_fits_of_the_mixed_forms_hold_the_true_constants(reference_data):
    x, y = (fit_frame(brt.read_table(reference_data / f"linking_mixed_form_{name}.csv")) for name in "xy")
    for method in ("mean_mean", "mean_sigma", "haebara", "stocking_lord"):
        link = brt.link(x, y, method)
        assert (link.constants.lower < [1.2, 0.5]).all()
        assert (link.constants.upper > [1.2, 0.5]).all()
    assert link.flagged == []


def test_intervals_cover_in_a_short_study():
    study = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "linking_coverage.py"))["study"]
    # Intervals half as wide as they should be would cover 59%.
    assert 0.75 < study(12).coverage.drop("no anchor flagged").mean() < 1
