"""`bayes-rt plan`: the sample size for a decisive Bayes factor or a narrow interval."""

from collections.abc import Mapping
from typing import Any

from ..building import build_model, call, checked_study_model, make_design
from ..folder import Folder
from ..output import say, say_priors, write_study, write_tables
from ..schema import Spec


def _sizes(spec: Spec) -> list[Any]:
    if "plan" not in spec.tables:
        raise ValueError("The spec needs a [plan] table, with sizes, null and sampling_priors.")
    sizes = spec.table("plan")["sizes"]
    if not sizes or any(type(size) not in (int, dict) for size in sizes):
        raise ValueError(
            "[plan] sizes is a list of whole numbers, such as [40, 80], or of tables, such as "
            f"[{{subjects = 40, items = 16}}, {{subjects = 40, items = 32}}], not {sizes!r}."
        )
    return sizes


def check(spec: Spec) -> None:
    """Describe the design at each size, and the priors."""
    designs = [make_design(spec, size) for size in _sizes(spec)]
    model = checked_study_model(spec, "plan", designs[0])
    say(*designs)
    say_priors(spec, model)


def run(spec: Spec, folder: Folder, settings: Mapping[str, Any]) -> bool:
    """Plan a sample size. That no size is enough is a result like any other."""
    from ...report.study_plots import plot_plan
    from ...workflow.planning.methods_text import describe_size
    from ...workflow.storage import load

    for size in _sizes(spec):
        make_design(spec, size)
    options = spec.table("plan")
    options |= {key: load(path) for key, path in spec.files("plan").items()}
    options["fitting_priors"] = spec.table("priors") | options.get("fitting_priors", {})

    def build(size: Any, priors: Mapping[str, Any]) -> Any:
        return build_model(spec, make_design(spec, size), priors)

    study = call(spec, "plan", build, **options | dict(settings), checkpoint=folder.checkpoint)
    say(study, "", study.methods)
    tables = {"plan": study.table, "simulations": study.simulations}
    write_tables(
        folder, {name: own.assign(size=own["size"].map(describe_size)) for name, own in tables.items()}
    )
    folder.write("methods.txt", lambda path: path.write_text(study.methods + "\n", encoding="utf-8"))
    write_study(folder, study, "plan", plot_plan(study), study.statement)
    return True
