"""What the report says about a predictive check."""

from collections.abc import Iterator

from ...workflow.checking.results import PredictiveCheck
from .. import page
from ..check_plots import plot_check
from ..page import Block, picture, table


def check_blocks(check: PredictiveCheck, sound: bool) -> Iterator[Block]:
    lines = [*check.findings, *check.notes]
    if not check.passed:
        yield page.status("bad", f"The {check.kind} check failed.", lines)
    elif sound:
        yield page.status("good", f"The {check.kind} check passed.", lines)
    else:
        yield page.status("unsure", "No verdict, since the fit has not converged.", lines)
    caption = f"From {check.n_simulations:,} simulated data sets. " + (
        "The priors should allow any plausible study, and need not centre on this one."
        if check.kind == "prior"
        else "Some points miss their intervals by chance. "
        "With much data even a harmless misfit fails, so read its size."
    )
    yield picture("Predicted and observed", plot_check(check), caption)
    yield table("Rules", check.rules)
    if check.kind == "posterior":
        yield table("Statistics that misfit", check.table[check.table["misfit"]].drop(columns="misfit"))
