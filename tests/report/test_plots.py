"""What the plots draw, against values worked out here."""

import io
from dataclasses import replace

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from given_trials import mixed_fit, mixture_fit, trial_frame
from scipy import special, stats

import bayes_rt as brt
from bayes_rt.report import style
from bayes_rt.report.tables import check_of

BANK = pd.DataFrame(
    {
        "item": ["a", "a", "b"],
        "step": [1, 2, 1],
        "model": "grm",
        "discrimination": 2,
        "difficulty": [0, 1, -1],
    }
)
BY_ITEM = ["category_curves", "cumulative_curves", "expected_scores", "wright_map", "information", "items"]


def line(ax, label):
    return next(each for each in ax.lines if each.get_label() == label)


@pytest.mark.parametrize("name", BY_ITEM)
def test_labels_stay_text_and_nothing_leaks(name, gpcm, labels):
    with mpl.rc_context({"axes.facecolor": "black"}):
        settings = dict(mpl.rcParams.copy())
        figure = getattr(brt, f"plot_{name}")(gpcm)
        figure.savefig(io.BytesIO(), format="png", dpi=30)
        assert dict(mpl.rcParams.copy()) == settings
    texts = {text.get_text().strip() for text in figure.findobj(mpl.text.Text)}
    assert set(labels[:3]) <= texts
    assert figure.axes[0].get_facecolor() == (1, 1, 1, 1) and not plt.get_fignums()
    assert any(ax.collections for ax in figure.axes)


def test_a_notebook_can_show_a_figure():
    assert brt.plot_items(BANK)._repr_png_().startswith(b"\x89PNG")


def test_curves_are_the_graded_models():
    theta = np.linspace(-2, 2, 9)
    above = special.expit(2 * (theta - np.array([[0], [1]])))
    drawn = [each.get_ydata() for each in brt.plot_category_curves(BANK, theta=theta).axes[0].lines[:3]]
    np.testing.assert_allclose(drawn, [1 - above[0], above[0] - above[1], above[1]])
    ax = brt.plot_cumulative_curves(BANK, theta=theta).axes[0]
    np.testing.assert_allclose([each.get_ydata() for each in ax.lines[:2]], above)
    np.testing.assert_allclose(line(ax, "threshold").get_xdata(), [0, 1], atol=1e-12)
    np.testing.assert_allclose(
        brt.plot_expected_scores(BANK, theta=theta).axes[0].lines[0].get_ydata(), above.sum(0)
    )
    p = special.expit(2 * (theta + 1))
    total = brt.plot_information(BANK, items="b", theta=theta).axes[0]
    np.testing.assert_allclose(total.lines[0].get_ydata(), 4 * p * (1 - p))


def test_the_wright_map_puts_each_step_in_its_items_row():
    (ax,) = brt.plot_wright_map(BANK).axes
    names = [tick.get_text() for tick in ax.get_yticklabels()]
    assert names == ["b", "a"]
    assert {names[round(y)]: x for x, y in line(ax, "step 1").get_xydata()} == pytest.approx(
        {"a": 0, "b": -1}
    )


def test_choices_are_checked():
    with pytest.raises(ValueError, match="'difficulty'"):
        brt.plot_items(BANK, parameters="dificulty")
    many = pd.DataFrame({"item": [f"q{n}" for n in range(301)], "model": "rasch", "difficulty": 0})
    with pytest.raises(ValueError, match="items="):
        brt.plot_category_curves(many)
    assert len(brt.plot_category_curves(many, items="q29?").axes) == 10
    with pytest.raises(TypeError, match="from compare"):
        brt.plot_comparison({})


def test_the_mixtures_curves_are_its_expected_counts():
    frame = trial_frame()
    fit, values = mixture_fit(frame, draws=50)
    figure = brt.plot_mixture(fit)
    ax, rows = figure.axes[1], frame[frame["x"] < 0]
    counts, edges, _ = ax.patches[0].get_data()
    assert len(figure.axes) == 4 and counts.sum() == (rows["acc"] == 0).sum()
    shares = np.diff(stats.norm.cdf(np.log(edges), values[:, [2]], 0.5)) * special.expit(-values[:, [3]])
    np.testing.assert_allclose(line(ax, "guessing").get_ydata(), len(rows) * 0.75 * shares.mean(0))


def test_effects_are_shown_in_order():
    effects = brt.group_effects(mixed_fit(trial_frame(), 50))
    (ax,) = brt.plot_effects(effects).axes
    assert [tick.get_text() for tick in ax.get_xticklabels()] == list(effects.sort_values("effect")["level"])
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.sort(effects["effect"]))


def test_a_check_marks_what_misfits(tables):
    check = check_of(tables, "posterior")
    chosen = check.table["statistic"] == "item-rest correlation"
    marked = check.table.assign(misfit=chosen & (check.table["level"] == "$x^$"))
    check = check_of(tables | {"posterior_check": marked}, "posterior")
    (ax,) = brt.plot_check(check, statistics="item-rest correlation").axes
    assert list(line(ax, "observed, and misfits").get_ydata()) == list(marked["observed"][marked["misfit"]])


def test_a_comparison_does_not_place_an_unranked_fit():
    table = pd.DataFrame({"elpd_diff": [0, -9, np.nan], "dse": [0, 2, np.nan], "unit": "person"}, list("abc"))
    (ax,) = brt.plot_comparison(table).axes
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), table["elpd_diff"])
    assert [(text.get_text(), text.get_position()[1]) for text in ax.texts] == [("not ranked", 2)]


def test_sensitivity_runs_along_the_number_that_varies():
    priors = [brt.Prior("Normal", mu=0, sigma=sigma) for sigma in (0.2, 0.1, 0.4)]
    table = pd.DataFrame({"x": priors, "bf10": [10, 100, 1], "log_bf10": np.log([10, 100, 1])})
    (ax,) = brt.plot_sensitivity(table.assign(mcse=0.01, reliable=[True, True, False])).axes
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0.1, 2], [0.2, 1], [0.4, 0]])
    assert list(line(ax, "not reliable").get_xdata()) == [0.4]
    assert [ax.yaxis.get_major_formatter()(power) for power in (-1, 0, 2)] == ["1/10", "1", "100"]


def test_a_posterior_that_lies_too_high_makes_a_red_arch(calibration):
    passed, failed = brt.plot_calibration(calibration).axes
    assert [each.get_color() for each in (*passed.lines, *failed.lines)] == [
        style.BLUE,
        style.BLUE,
        style.RED,
    ]
    assert failed.lines[0].get_ydata().max() == pytest.approx(0.5, abs=0.03)


def test_huge_factors_leave_room_for_the_threshold(plan):
    ax = brt.plot_plan(replace(plan, simulations=plan.simulations.assign(log_bf10=[1, 0, 200, 0]))).axes[2]
    low, high = ax.transData.transform([(0, -1), (0, 1)])[:, 1]
    assert high - low > 0.15 * ax.bbox.height


def test_a_plan_shows_its_chances_and_factors(plan):
    chances, _, spread, _ = brt.plot_plan(plan).axes
    assert list(line(chances, "evidence for H1").get_ydata()) == [0.4, 0.9]
    assert line(chances, "recommended").get_xdata()[0] == 1
    np.testing.assert_allclose(spread.lines[0].get_ydata(), [1, 3])


def test_linked_anchors_lie_on_the_diagonal():
    old = pd.DataFrame(
        {"item": list("abcd"), "model": "2pl", "discrimination": [1, 2, 1, 3], "difficulty": range(4)}
    )
    link = brt.link(old.assign(difficulty=old["difficulty"] - 0.5), old)
    np.testing.assert_allclose(brt.plot_link(link).axes[0].lines[0].get_xydata().T, [range(4)] * 2, atol=1e-5)
    np.testing.assert_allclose(brt.plot_conversion(link).axes[1].lines[0].get_ydata(), 0, atol=1e-5)
