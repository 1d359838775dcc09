"""The `bayes-rt` command. It imports nothing heavy until its arguments are known to be good."""

import argparse
import atexit
import gc
import importlib
import io
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from .. import __version__

if TYPE_CHECKING:
    from .folder import Folder

FAILED, BAD_INPUT, NOT_CONVERGED, NOT_CALIBRATED, INTERRUPTED = 1, 2, 3, 4, 130
_SPEC_COMMANDS = {
    "fit": "fit a model, and write the fit, its tables and a report",
    "calibrate": "check a model or a Bayes factor by simulation-based calibration",
    "plan": "find the sample size for a decisive Bayes factor or a narrow interval",
}
_RESULT_COMMANDS = {
    "score": "score new persons by a saved fit or an item table",
    "compare": "rank saved fits of the same data",
    "link": "put a new form on a reference form's scale, and equate its sum scores",
}
_STATUSES = (
    f"exit status: 0 done; {FAILED} the job or the writing of its results failed; {BAD_INPUT} bad input; "
    f"{NOT_CONVERGED} the fit did not converge; {NOT_CALIBRATED} calibration did not pass; "
    f"{INTERRUPTED} interrupted"
)


def _at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return number


def _spec_arguments(add: Callable[..., object], name: str) -> None:
    add("spec", type=Path, metavar="SPEC.toml", help="the data or design, the model and its priors")
    add("--check", action="store_true", help="describe the data and the priors; sample and write nothing")
    if name != "fit":
        add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster with this scheduler")
    shown = None if name == "fit" else True
    add("--progress", action=argparse.BooleanOptionalAction, default=shown, help="show a progress bar")


def _result_arguments(add: Callable[..., object], name: str) -> None:
    items = "a saved fit, a folder that holds one, or an item table"
    match name:
        case "score":
            add("items", type=Path, metavar="ITEMS", help=items)
            add("data", type=Path, nargs="+", metavar="DATA", help="files of answers, or a spec with [data]")
            add("--person", metavar="COLUMN", help="the column of ids, if ITEMS is an item table")
            add("--plausible-values", type=_at_least(0), default=0, metavar="N", help="draws for each person")
        case "compare":
            add("fits", type=Path, nargs="+", metavar="FIT", help="saved fits, or folders that hold them")
            add("--max-refits", type=_at_least(0), default=10, metavar="N", help="for each fit (default: 10)")
        case "link":
            add("new", type=Path, metavar="NEW", help=f"the new form: {items}")
            add("reference", type=Path, metavar="REFERENCE", help="the form whose scale is kept")
            add(
                "--method",
                default="stocking_lord",
                help="stocking_lord (default), haebara, mean_mean, mean_sigma",
            )
            add("--anchors", nargs="+", metavar="ITEM", help="names or a glob (default: all shared items)")
            add(
                "--exclude",
                nargs="+",
                metavar="ITEM",
                help="names, a glob, or 'flagged' for those that drift",
            )
            add(
                "--equate",
                default="true_score",
                choices=("true_score", "observed_score"),
                help="the conversion",
            )
            add("--external", action="store_true", help="the anchors do not count in the sum score")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bayes-rt", description="Bayesian models of responses and response times.", epilog=_STATUSES
    )
    parser.add_argument("--version", action="version", version=f"bayes-rt {__version__}")
    parser.set_defaults(scheduler=None, spec=None)
    commands = parser.add_subparsers(dest="command", required=True, title="commands")
    for name, purpose in (_SPEC_COMMANDS | _RESULT_COMMANDS).items():
        add = commands.add_parser(name, help=purpose, description=purpose, epilog=_STATUSES).add_argument
        takes_spec = name in _SPEC_COMMANDS
        (_spec_arguments if takes_spec else _result_arguments)(add, name)
        usual = f"out/{'SPEC-' * takes_spec}{name}"
        add("--out", type=Path, metavar="DIR", help=f"the folder for the results (default: {usual})")
        add("--overwrite", action="store_true", help="replace the results that the folder holds")
        seed = None if takes_spec else 0
        add("--seed", type=_at_least(0), default=seed, dest="random_seed", metavar="N", help="the job's seed")
        if takes_spec or name == "compare":
            add("--cores", type=_at_least(1), metavar="N", help="how many cores to use (default: all)")
        add("--traceback", action="store_true", help="show where an error arose")
    return parser


def _complain(*parts: object) -> None:
    # The library's messages spell these two values as Python does.
    text = " ".join(str(part) for part in parts if part).replace("math.inf", "inf").replace("math.nan", "nan")
    print(f"bayes-rt: {text}", file=sys.stderr)


def _run_spec(job: ModuleType, arguments: argparse.Namespace, folder: "Folder") -> bool:
    from .cluster import cluster
    from .schema import read_spec

    spec = read_spec(arguments.spec)
    inputs = spec.inputs(arguments.command)
    if arguments.check:
        job.check(spec)
        return True
    given = {key: getattr(arguments, key) for key in ("random_seed", "cores", "progress")}
    with folder.claimed(inputs, arguments.overwrite), cluster(arguments.scheduler) as settings:
        return job.run(
            spec, folder, settings | {key: value for key, value in given.items() if value is not None}
        )


def _run(arguments: argparse.Namespace, folder: "Folder") -> int:
    from .output import say

    command, good = arguments.command, True
    job = importlib.import_module(f".commands.{command}", __package__)
    if command in _SPEC_COMMANDS:
        good = _run_spec(job, arguments, folder)
    else:
        with folder.claimed(job.inputs(arguments), arguments.overwrite):
            job.run(arguments, folder)
    if folder.written:
        say(f"Wrote {', '.join(folder.written)} in {folder.path}")
    if good:
        return 0
    _complain(
        "The fit did not converge." if command == "fit" else "Calibration did not pass.", "See the report."
    )
    return NOT_CONVERGED if command == "fit" else NOT_CALIBRATED


def _what_is_kept(folder: "Folder") -> str:
    kept = f"Only these results were written in {folder.path}: {', '.join(folder.written)}."
    resume = "The finished simulations are kept, and the same command resumes."
    resumes = folder.resumable and any(folder.checkpoint.glob("*.jsonl"))
    return "".join(f"\n{text}" for text, holds in ((kept, folder.written), (resume, resumes)) if holds)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    _complain("warning:", message)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    arguments = _parser().parse_args(argv)
    # Loading the libraries makes a million lasting objects, which the usual threshold visits for a second.
    gc.set_threshold(100_000)
    # Nor need they be freed one by one when the process ends.
    atexit.register(gc.freeze)
    from .folder import Folder
    from .helper import helped

    command, spec = arguments.command, arguments.spec
    out = arguments.out or Path("out", f"{spec.stem}-{command}" if spec else command)
    folder = Folder(out.expanduser(), command, resumable=command in ("calibrate", "plan"))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label that the console cannot show must not end a long job.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with (
            warnings.catch_warnings(),
            helped(arguments.cores if command == "fit" and not arguments.check else 1),
        ):
            warnings.showwarning = _show_warning
            return _run(arguments, folder)
    except KeyboardInterrupt:
        _complain(f"Interrupted.{_what_is_kept(folder)}")
        return INTERRUPTED
    except Exception as error:
        if arguments.traceback:
            raise
        refusals = ValueError | TypeError | FileNotFoundError | FileExistsError
        if isinstance(error, refusals) and not folder.written:
            _complain(spec and f"{spec}:", error)
            return BAD_INPUT
        _complain(f"The job failed. {type(error).__name__}: {error}{_what_is_kept(folder)}")
        return FAILED
