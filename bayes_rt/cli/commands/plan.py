"""`bayes-rt plan`: the size for a decisive Bayes factor or a narrow interval, or a sequential design."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..building import build_model, call, make_design
from ..folder import Folder
from ..output import say, say_priors, write_study, write_tables
from ..schema import Spec


def _sizes(spec: Spec) -> list[Any]:
    """The sizes that are listed, or the ends of the range to search."""
    if "plan" not in spec.tables:
        raise ValueError("The spec needs a [plan] table, with sizes, null and sampling_priors.")
    stated = {
        key: sizes
        for key, sizes in spec.checked.table("plan").items()
        if key in ("sizes", "between", "looks")
    }
    if len(stated) != 1:
        raise ValueError(
            "[plan] needs one of between = [20, 400], sizes = [40, 80] and looks = [20, 40, 60]."
        )
    ((key, sizes),) = stated.items()
    if key == "between":
        from ...workflow.planning.sizes import Ranges

        try:
            ranges = Ranges.of(sizes)
        except TypeError as error:
            raise ValueError(f"[plan] {error}") from None
        if ranges.second is not None and not ranges.names:
            raise ValueError(
                "[plan] between names its two ranges: { subjects = [20, 400], items = [8, 64] }."
            )
        return [ranges.smallest, ranges.largest]
    if not sizes or any(type(size) not in (int, dict) for size in sizes):
        raise ValueError(
            f"[plan] {key} is a list of whole numbers, such as [40, 80], or of tables, such as "
            f"[{{subjects = 40, items = 16}}, {{subjects = 40, items = 32}}], not {sizes!r}."
        )
    return sizes


def _arguments(spec: Spec) -> tuple[Callable[[Any, Mapping[str, Any]], Any], dict[str, Any]]:
    """The function that builds the model of a size, and the plan's other arguments."""
    from ...workflow.storage import load

    options: dict[str, Any] = spec.table("plan")
    options.update({key: load(path) for key, path in spec.files("plan").items()})
    options["fitting_priors"] = spec.table("priors") | options.get("fitting_priors", {})
    return lambda size, priors: build_model(spec, make_design(spec, size), priors), options


def check(spec: Spec) -> None:
    """Check the assumptions, and describe the design at each size and the priors."""
    sizes = _sizes(spec)
    designs = [make_design(spec, size) for size in sizes]
    from ...workflow.planning.assumptions import Assumptions

    build, options = _arguments(spec)
    stated = map(options.get, ("sampling_priors", "fitting_priors", "pilot", "null"))
    model = Assumptions.checked(build, sizes[0], *stated).fitted(sizes[0])
    say(*designs)
    say_priors(spec, model)


def _write_text(text: str, path: Path) -> None:
    path.write_text(text + "\n", encoding="utf-8")


def run(spec: Spec, folder: Folder, settings: Mapping[str, Any]) -> bool:
    """Make the plan. That no size is enough is a result like any other."""
    for size in _sizes(spec):
        make_design(spec, size)
    from ...report.study_pages import plan_tables
    from ...report.study_plots import plot_plan
    from ...workflow.storage import save

    build, options = _arguments(spec)
    study = call(spec, "plan", build, **options | dict(settings), checkpoint=folder.checkpoint)
    say(study, "", study.methods)
    folder.write("plan.nc", functools.partial(save, study))
    tables = plan_tables(study)
    write_tables(folder, {"plan": tables.pop("table")} | tables)
    for name in ("methods", "reproduction"):
        folder.write(f"{name}.txt", functools.partial(_write_text, getattr(study, name)))
    write_study(folder, study, "plan", plot_plan(study), study.statement)
    return True
