import numpy as np
from matplotlib.ticker import FuncFormatter

from bayes_rt.backend.helpers import helping, later
from bayes_rt.report.rendering import image
from bayes_rt.report.style import canvas, plot, plot_settings


@plot
def curve(power):
    figure = canvas(2)
    ax = figure.add_subplot()
    ax.plot(np.arange(5) ** power, label="a curve")
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g} of {power}"))
    return figure


def test_a_picture_is_the_same_whichever_process_renders_it(monkeypatch):
    expected = [image(curve(power), "svg", plot_settings()) for power in (1, 2)]
    here = later(image, curve(1), "svg", plot_settings())()
    with helping(2, "bayes_rt.report.rendering:warm_up"):
        there = later(image, curve(2), "svg", plot_settings())
        # The job can no longer be taken back, so the other process must do it.
        monkeypatch.setattr("concurrent.futures.Future.cancel", lambda job: False)
        assert [here, there()] == expected
