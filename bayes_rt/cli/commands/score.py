"""`bayes-rt score`: new persons on the scale of a saved fit or an item table."""

import argparse
from pathlib import Path

import pandas as pd

from ...data import Responses, read_table
from ...data.columns import find_column
from ...data.files.sources import find_files
from ..building import read_data
from ..folder import Folder
from ..output import say, write_tables
from ..results import load_items, result_file
from ..schema import Spec, read_data_spec


def _spec(arguments: argparse.Namespace) -> Spec | None:
    first = arguments.data[0]
    return read_data_spec(first) if len(arguments.data) == 1 and first.suffix.lower() == ".toml" else None


def inputs(arguments: argparse.Namespace) -> list[Path]:
    """The files that are read."""
    spec = _spec(arguments)
    return [result_file(arguments.items), *find_files(spec.data_source() if spec else arguments.data)]


def _answers(arguments: argparse.Namespace) -> Responses | pd.DataFrame:
    paths, spec = arguments.data, _spec(arguments)
    answers = read_data(spec) if spec else read_table(paths if len(paths) > 1 else paths[0])
    say(*(answers.notes if isinstance(answers, Responses) else answers.attrs["notes"]))
    if arguments.person is None:
        return answers
    if isinstance(answers, Responses):
        raise ValueError("The spec says what the columns mean, so name the ids there, with person = ...")
    return answers.set_index(find_column(answers.columns, arguments.person, "--person"))


def run(arguments: argparse.Namespace, folder: Folder) -> None:
    """Write each person's scores."""
    answers = _answers(arguments)
    from ...measurement.persons.scores import person_scores
    from ...report.tables.frames import flat

    options = {"plausible_values": arguments.plausible_values, "random_seed": arguments.random_seed}
    scores = person_scores(load_items(arguments.items), answers, **options)
    write_tables(folder, {"persons": flat(scores.rename_axis(scores.index.name or "person"))})
    said = f"Scored {len(scores):,} persons; {(scores['n_answered'] == 0).sum():,} had no answers."
    say(said)
    folder.finish(said)
