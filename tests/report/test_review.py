"""DIF, distractors and score tables in plots and in the report."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from given_fits import fit_at, simulated
from item_oracle import answers, random_table

import bayes_rt as brt


@pytest.fixture(scope="module")
def keyed(with_verdict):
    """Data in two groups and their fit. Option A is right, but the last item is keyed B."""
    rng = np.random.default_rng(0)
    record, values, _ = simulated(rng, "gpcm", 600, [2] * 8, groups=2)
    options = np.where(record.data.scores == 1, "A", rng.choice(["B", "$C^$"], (600, 8)))
    frame = pd.DataFrame(options, columns=record.data.items).assign(group=record.data.groups)
    with pytest.warns(brt.DataWarning, match="'item8' option A"):
        data = brt.Responses.from_wide(frame, scores="item*", key="AAAAAAAB", group="group")
    fit = fit_at(replace(record, data=data), values, rng, 20, 0.02)
    fit["posterior"] = fit["posterior"].to_dataset()[["ability_sd"]]
    return data, with_verdict(fit)


def test_the_report_has_the_tables_of_a_keyed_test_with_groups(keyed, tmp_path):
    data, fit = keyed
    tables = brt.result_tables(fit, checks=False)
    for name, table in {
        "dif": brt.dif(fit),
        "score_table": brt.score_table(fit),
        "distractors": brt.distractors(data),
    }.items():
        pd.testing.assert_frame_equal(tables[name], table)
    brt.write_report(fit, tmp_path / "report.html", tables=tables)
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "beats the key in &#39;item8&#39;" in text
    assert "<h2>Differential item functioning</h2>" in text and "From raw score to ability" in text


def test_the_plots_show_their_tables(keyed):
    data, fit = keyed
    table = brt.dif(fit)
    marks = [line for line in brt.plot_dif(table).axes[0].lines if line.get_linestyle() == "None"]
    drawn = {row: x for line in marks for x, row in line.get_xydata()}
    assert drawn == pytest.approx(dict(enumerate(table.contrast)))
    sound, miskeyed = brt.plot_distractors(data, items=["item1", "item8"]).axes
    keys = [max(ax.lines, key=lambda line: line.get_linewidth()).get_ydata() for ax in (sound, miskeyed)]
    assert keys[0][-1] > keys[0][0] and keys[1][-1] < keys[1][0]
    assert not sound.texts and miskeyed.texts[0].get_text() == "A beats the key"


def test_a_users_function_gets_what_the_same_built_in_model_gets(tmp_path):
    def response(ability, slope, place):
        return [-pt.softplus(slope * (ability - place)), -pt.softplus(slope * (place - ability))]

    rng = np.random.default_rng(1)
    table, group = random_table(rng, ["2pl"] * 8), np.arange(1000) % 2
    frame = answers(rng, table, rng.normal(0.5 * group)).assign(group=group)
    data = brt.Responses.from_wide(frame, scores="q*", group="group")
    priors = {"slope": brt.Prior("LogNormal", mu=0, sigma=0.7), "place": brt.Prior("Normal", mu=0, sigma=2)}
    model = brt.item_model(data, response, priors=priors)
    fit, twin = (
        brt.sample(each, draws=600, chains=2, random_seed=1, progress=False)
        for each in (model, brt.gpcm(data))
    )
    brt.save(fit, tmp_path / "fit.nc")
    loaded = brt.load(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="model="):
        brt.score_table(loaded)
    tables = brt.result_tables(loaded, model=model, checks=False)
    np.testing.assert_allclose(tables["dif"].contrast, brt.dif(twin).contrast, atol=0.02)
    np.testing.assert_allclose(tables["score_table"].ability, brt.score_table(twin).ability, atol=0.03)
    np.testing.assert_array_less(np.abs(tables["item_fit"].df - brt.item_fit(twin).df.to_numpy()), 1.5)
    brt.write_report(loaded, tmp_path / "report.html", tables=tables, model=model)
    thresholds = [brt.plot_wright_map(each).axes[1].lines[0].get_xdata() for each in (fit, twin)]
    np.testing.assert_allclose(*thresholds, atol=0.05)
    with pytest.raises(ValueError, match=r"item_model.*together"):
        brt.link(fit, twin)


def test_each_scale_is_analysed_on_its_own_ability(tmp_path):
    rng, group = np.random.default_rng(2), np.arange(1600) % 2
    first, second = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], 1600).T
    tables = {name: random_table(rng, ["pcm"] * 6, name, 2) for name in "ab"}
    # The groups differ on the second scale alone, which on one common ability would be DIF.
    frame = answers(rng, tables["a"], first).join(answers(rng, tables["b"], second + group))
    data = brt.Responses.from_wide(frame.assign(group=group), scores=["a*", "b*"], group="group")
    model = brt.pcm(data, scales={"A": "a*", "B": "b*"})
    fit = brt.sample(model, draws=300, chains=2, random_seed=1, progress=False)
    results = brt.result_tables(fit, checks=False)
    assert set(results["dif"].grade) == {"A"} and results["dif"].scale.tolist() == list("AAAAAABBBBBB")
    assert results["item_fit"].infit_t.abs().max() < 3 and len(results["local_dependence"]) == 30
    table = brt.score_table(fit, frame.assign(group=group), items="b*")
    pd.testing.assert_frame_equal(table, results["score_table"].query("scale == 'B'").reset_index(drop=True))
    wle = table.wle[frame.filter(like="b").sum(axis=1)]
    np.testing.assert_allclose(wle, results["persons"].wle_B, atol=1e-3)
    figure = brt.plot_wright_map(fit)
    assert [{text.get_text()[0] for text in ax.get_yticklabels()} for ax in figure.axes[1::2]] == [
        {"a"},
        {"b"},
    ]
    brt.write_report(fit, tmp_path / "report.html", tables=results)
    for source in (fit, results["items"]):
        with pytest.raises(ValueError, match="scales"):
            brt.link(source, source)
    assert (
        pytest.approx(0, abs=0.02)
        == brt.link(brt.one_scale(fit, "B"), results["items"].query("scale == 'B'")).B
    )
