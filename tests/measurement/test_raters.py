"""The table of raters, and item statistics and links that allow for severity."""

import json

import numpy as np
import pandas as pd
import pytest
from item_oracle import answers, expected_total, random_table

import bayes_rt as brt

SEVERITY = np.array([-1.0, -0.5, 0.0, 0.5, 1.0])
PERSONS = 600


def rated_form(rng, listening, tasks, mean, erratic=None):
    """Two of five raters score each person's tasks, and nobody rates the listening items."""
    ability, parts = rng.normal(mean, 1, PERSONS), []
    for turn in range(2):
        rater = (np.arange(PERSONS) + turn) % 5
        seen = ability - SEVERITY[rater] + (rater == erratic) * rng.normal(0, 1.5, PERSONS)
        parts.append(answers(rng, tasks, seen).assign(rater=[f"r{n}" for n in rater]))
    rows = pd.concat([*parts, answers(rng, listening, ability)]).rename_axis("person").reset_index()
    long = rows.melt(["person", "rater"], var_name="item", value_name="score").dropna(subset="score")
    return brt.Responses.from_long(long, person="person", item="item", score="score", rater="rater")


@pytest.fixture(scope="module")
def forms():
    rng = np.random.default_rng(0)
    listening, tasks = (
        random_table(rng, ["rasch"] * 12, "listening"),
        random_table(rng, ["pcm"] * 3, "task", 3),
    )
    data = rated_form(rng, listening, tasks, 0), rated_form(rng, listening, tasks, 0.5, erratic=2)
    return tasks, [
        brt.sample(brt.pcm(each), draws=400, chains=2, random_seed=1, progress=False) for each in data
    ]


def test_severities_agree_with_tam(reference_data):
    frame = brt.read_table(reference_data / "ratings.csv")
    data = brt.Responses.from_wide(frame, scores="k*", person="idstud", rater="rater")
    table = brt.rater_table(brt.sample(brt.pcm(data), chains=2, random_seed=1, progress=False)).set_index(
        "rater"
    )
    tam = pd.DataFrame(json.loads((reference_data / "ratings_facets.json").read_text())["raters"]).set_index(
        "rater"
    )
    assert ((table.severity - tam.severity).abs() < 0.5 * table.severity_sd).all()
    by_rater = frame.groupby("rater")
    assert table.n_persons.tolist() == by_rater.size().tolist() and (table.n == 5 * table.n_persons).all()
    np.testing.assert_allclose(table.mean_score, by_rater[list(data.base_items)].mean().mean(axis=1))


def test_severities_are_recovered_and_an_erratic_rater_stands_out(forms):
    sound, erratic = (brt.rater_table(fit).set_index("rater").drop(index="unrated") for fit in forms[1])
    assert (np.abs(sound.severity - SEVERITY) < 3 * sound.severity_sd).all()
    assert (sound.infit_t.abs() < 3).all()
    assert erratic.index[erratic.infit_t > 3].tolist() == ["r2"]


def test_severity_is_taken_for_neither_misfit_nor_dependence(forms):
    tasks, (fit, _) = forms
    items = brt.item_fit(fit)
    assert items.n_answered.filter(like="task").tolist() == [2 * PERSONS] * 3 and len(items) == 15
    assert (items.infit_t.abs() < 3).all() and items.p_value.min() > 0.001
    pairs = brt.local_dependence(fit)
    assert not pairs.flag.any() and pairs.n.max() == 2 * PERSONS
    means = brt.observed_means(fit).query("item == 'task0'")
    truth = expected_total(tasks[tasks.item == "task0"], means.ability.to_numpy())
    assert (np.abs(means.observed - truth) < 4 * means.observed_se + 0.05).all()
    table, true = brt.score_table(fit, items="task*"), brt.score_table(tasks)
    np.testing.assert_allclose(table.ability, true.ability, atol=0.15)
    np.testing.assert_allclose(table.percentile, true.percentile, atol=4)
    assert table.n.sum() == 2 * PERSONS


def test_rated_forms_link_through_unrated_anchors(forms):
    reference, new = forms[1]
    link = brt.link(new, reference, anchors="listening*")
    assert link.B_sd < 0.1 and pytest.approx(0.5, abs=3 * link.B_sd) == link.B
    assert brt.anchor_check(reference, "listening*").disattenuated > 0.75
    means = brt.group_means(link, anchors="external")
    assert means.score_before[0] == pytest.approx(means.score_after[0], abs=0.2)
    assert len(brt.equate(link, anchors="external")) == 10


def test_rated_anchors_are_compared_under_the_raters_of_both_forms():
    rng = np.random.default_rng(1)
    tasks = random_table(rng, ["pcm"] * 4, "task", 3)

    def fitted(severities):
        ability = rng.normal(size=300)
        frame = pd.concat(answers(rng, tasks, ability - s).assign(rater=r) for r, s in severities.items())
        data = brt.Responses.from_wide(frame.reset_index(), scores="task*", person="index", rater="rater")
        return brt.sample(brt.pcm(data), draws=300, chains=2, random_seed=1, progress=False)

    lenient, strict = fitted({"ann": 0, "bo": -1}), fitted({"ann": 0, "cy": 1})
    link = brt.link(strict, lenient)
    # The persons are alike, and the panels' means differ by 1.
    assert abs(link.B) < 3 * link.B_sd < 0.4
    with pytest.raises(ValueError, match="No rater scored the anchors"):
        brt.link(fitted({"cy": 1, "di": 0}), lenient)


def test_raters_are_on_the_wright_map_and_in_the_report(forms, tmp_path):
    fit = forms[1][0]
    panel = brt.plot_wright_map(fit).axes[-1]
    order = brt.rater_table(fit).sort_values("severity")
    assert [label.get_text() for label in panel.get_yticklabels()] == list(order.rater)
    np.testing.assert_allclose(panel.lines[0].get_xdata(), order.severity)
    brt.write_report(fit, tmp_path / "report.html", checks=False)
    assert "<h2>Raters</h2>" in (tmp_path / "report.html").read_text(encoding="utf-8")
