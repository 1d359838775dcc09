import numpy as np
from matplotlib.ticker import FuncFormatter

from bayes_rt.report.rendering import image, rendering_aside, svg_later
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
    here = svg_later(curve(1), plot_settings())()
    with rendering_aside(2):
        later = svg_later(curve(2), plot_settings())
        # The job can no longer be taken back, so the other process must do it.
        monkeypatch.setattr("concurrent.futures.Future.cancel", lambda job: False)
        assert [here, later()] == expected
