"""What all plans of a fixed size share: finding the size, trying other assumptions, and the write-up."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd

from ...data.names import check_share, whole_number
from ...models.prior_listing import prior_text
from ...priors import priors_from_dict
from ..studies.replication import Execution
from . import methods_text
from .assumptions import Assumptions
from .plans import Plan
from .search import Answer, Criterion, Simulations, among, within
from .sizes import Ranges, Size, describe_size, listed_sizes

type Others = Mapping[str, Sequence[Any]] | None


class Described(Criterion, Protocol):
    """A criterion that can say what it is."""

    @property
    def name(self) -> str: ...

    @property
    def goal(self) -> float: ...

    @property
    def success(self) -> str:
        """The words after "a chance of"."""

    def rule(self, assumptions: Assumptions, size: Size) -> str: ...

    def results(self, simulations: Simulations, size: Size) -> str: ...


@dataclass(frozen=True)
class Search:
    """The sizes to try, the chance of success to reach, and the number of simulations."""

    sizes: list[Size] | Ranges
    power: float
    count: int

    @classmethod
    def of(cls, sizes: Sequence[Size] | None, between: Any, power: float, n_simulations: int) -> "Search":
        if (sizes is None) == (between is None):
            raise TypeError(
                "A plan takes either between=(low, high), to find the size, or sizes=[...], to try those."
            )
        check_share("power", power, 0.8)
        tried = Ranges.of(between) if sizes is None else listed_sizes(sizes)
        return cls(tried, power, whole_number("n_simulations", n_simulations))

    @property
    def smallest(self) -> Size:
        return self.sizes.smallest if isinstance(self.sizes, Ranges) else self.sizes[0]

    def __call__(self, simulations: Simulations) -> Answer:
        if isinstance(self.sizes, Ranges):
            return within(simulations, self.sizes, self.power, self.count)
        return among(simulations, self.sizes, self.power, self.count)


def scenarios(
    assumptions: Assumptions, size: Size, truths: Others, priors: Others
) -> Iterator[tuple[dict[str, str], Assumptions]]:
    """The assumptions with one thing changed at a time, each with the columns that say which."""
    for varied, others in (("truth", truths), ("prior", priors)):
        for name, values in (others or {}).items():
            if isinstance(values, str | Mapping) or not hasattr(values, "__len__"):
                raise TypeError(f"other_{varied}s takes a list for each name, such as {{{name!r}: [...]}}.")
            for value in values:
                change = priors_from_dict({name: value})
                changes = (change, {}) if varied == "truth" else ({}, change)
                labels = {"varied": varied, "assumption": f"{name} {prior_text(change[name])}"}
                yield labels, assumptions.with_changes(size, *changes)


def _sensitivity_row(simulations: Simulations, answer: Answer, size: Size) -> dict[str, Any]:
    """The size needed, and the chance of the right result under each truth at the plan's size."""
    found = dict(
        zip(("recommended_size", "size_lower", "size_upper"), (answer.size, *answer.size_range), strict=True)
    )
    for n, truth in enumerate(simulations.criterion.truths):
        found |= dict(list(simulations.chances(size, truth).items())[3 * n : 3 * n + 3])
    return found


def plan_for(
    criterion: Described,
    assumptions: Assumptions,
    search: Search,
    others: tuple[Others, Others],
    execution: Execution,
) -> Plan:
    varied, execution = list(scenarios(assumptions, search.smallest, *others)), execution.seeded()
    answer = search(simulations := Simulations(criterion, assumptions, execution))
    size = answer.shown
    rows = [{"varied": "nothing", "assumption": "as planned"} | _sensitivity_row(simulations, answer, size)]
    for labels, changed in varied:
        other_answer = search(other := Simulations(criterion, changed, execution))
        other.complete(size, search.count)
        rows.append(labels | _sensitivity_row(other, other_answer, size))
    table, frame = simulations.tables(answer.order)
    if criterion.name != "bayes_factor":
        (column,) = criterion.columns
        table[f"median_{column}"] = [simulations.at(one)[column].median() for one in table["size"]]
    statement = methods_text.describe_answer(simulations, answer, criterion.success, search.power)
    searched = isinstance(search.sizes, Ranges)
    sentences = [
        methods_text.describe_assumptions(assumptions, size, simulations.at(size).get("effect")),
        criterion.rule(assumptions, size),
        methods_text.describe_search(table, searched),
        statement,
        criterion.results(simulations, size),
        methods_text.describe_error(table[table["size"].map(describe_size) == describe_size(size)]),
    ]
    return Plan(
        answer.size,
        answer.size_range,
        table,
        frame,
        criterion.name,
        criterion.goal,
        search.power,
        statement,
        " ".join(filter(None, sentences)),
        execution.seed,
        methods_text.reproduction_note(assumptions, size, table, execution.seed),
        answer.curve,
        answer.contour,
        pd.DataFrame(rows) if varied else None,
    )
