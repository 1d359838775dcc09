"""`bayes-rt link`: put a new form on a reference form's scale, and equate its sum scores."""

import argparse
from pathlib import Path

from ..folder import Folder
from ..output import say, write_figure, write_tables
from ..results import load_items, result_file


def inputs(arguments: argparse.Namespace) -> list[Path]:
    """The files that are read."""
    return [result_file(arguments.new), result_file(arguments.reference)]


def _names(words: list[str] | None) -> str | list[str] | None:
    return words[0] if words and len(words) == 1 else words


def run(arguments: argparse.Namespace, folder: Folder) -> None:
    """Write the constants, the anchors, the linked items and persons, and the conversion table."""
    from ...measurement.linking.equating import equate
    from ...measurement.linking.links import link
    from ...measurement.linking.reference_scale import linked_items, linked_scores
    from ...measurement.persons.scores import person_scores
    from ...report.link_plots import plot_conversion, plot_link
    from ...report.tables.frames import flat

    new = load_items(arguments.new)
    linked = link(
        new,
        load_items(arguments.reference),
        arguments.method,
        anchors=_names(arguments.anchors),
        exclude=_names(arguments.exclude) or (),
        random_seed=arguments.random_seed,
    )
    say(linked)
    conversion = equate(linked, arguments.equate, anchors="external" if arguments.external else "internal")
    tables = {
        "link": linked.constants.rename_axis("constant"),
        "anchors": linked.anchors,
        "items": linked_items(linked),
        "conversion": conversion,
    }
    if not isinstance(new, Path):
        persons = linked_scores(linked, person_scores(new))
        tables["persons"] = persons.rename_axis(persons.index.name or "person")
    write_tables(folder, {name: flat(table) for name, table in tables.items()})
    write_figure(folder, "link", plot_link(linked))
    write_figure(folder, "conversion", plot_conversion(conversion))
    folder.finish(str(linked))
