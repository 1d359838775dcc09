"""The `bayes-rt` command. It imports nothing heavy until its arguments are known to be good."""

import argparse
import importlib
import io
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import __version__

if TYPE_CHECKING:
    from .folder import Folder

FAILED, BAD_INPUT, NOT_CONVERGED, NOT_CALIBRATED, INTERRUPTED = 1, 2, 3, 4, 130
_COMMANDS = {
    "fit": "fit a model, and write the fit, its tables and a report",
    "calibrate": "check a model or a Bayes factor by simulation-based calibration",
    "plan": "find the sample size for a decisive Bayes factor or a narrow interval",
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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bayes-rt", description="Bayesian models of responses and response times.", epilog=_STATUSES
    )
    parser.add_argument("--version", action="version", version=f"bayes-rt {__version__}")
    parser.set_defaults(scheduler=None)
    commands = parser.add_subparsers(dest="command", required=True, title="commands")
    for name, purpose in _COMMANDS.items():
        add = commands.add_parser(name, help=purpose, description=purpose, epilog=_STATUSES).add_argument
        add("spec", type=Path, metavar="SPEC.toml", help="the data or design, the model and its priors")
        add("--out", type=Path, metavar="DIR", help=f"the folder for the results (default: out/SPEC-{name})")
        add("--overwrite", action="store_true", help="replace the results that the folder holds")
        add("--check", action="store_true", help="describe the data and the priors; sample and write nothing")
        add("--seed", type=_at_least(0), dest="random_seed", metavar="N", help="overrides the job's seed")
        add("--cores", type=_at_least(1), metavar="N", help="how many cores to use (default: all)")
        if name != "fit":
            add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster with this scheduler")
        shown = None if name == "fit" else True
        add("--progress", action=argparse.BooleanOptionalAction, default=shown, help="show a progress bar")
        add("--traceback", action="store_true", help="show where an error arose")
    return parser


def _complain(*parts: object) -> None:
    # The library's messages spell these two values as Python does.
    text = " ".join(str(part) for part in parts if part).replace("math.inf", "inf").replace("math.nan", "nan")
    print(f"bayes-rt: {text}", file=sys.stderr)


def _run(arguments: argparse.Namespace, folder: "Folder") -> int:
    from .cluster import cluster
    from .output import say
    from .schema import read_spec

    spec, command = read_spec(arguments.spec), arguments.command
    inputs = spec.files("data", "model", command).values()
    job = importlib.import_module(f".commands.{command}", __package__)
    if arguments.check:
        job.check(spec)
        return 0
    folder.check(inputs, arguments.overwrite)
    given = {key: getattr(arguments, key) for key in ("random_seed", "cores", "progress")}
    with cluster(arguments.scheduler) as settings:
        settings |= {key: value for key, value in given.items() if value is not None}
        good = job.run(spec, folder, settings)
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


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _complain("warning:", message)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    arguments = _parser().parse_args(argv)
    from .folder import Folder

    out = arguments.out or Path("out", f"{arguments.spec.stem}-{arguments.command}")
    folder = Folder(out.expanduser(), arguments.command, resumable=arguments.command != "fit")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label that the console cannot show must not end a long job.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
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
            _complain(f"{arguments.spec}: {error}")
            return BAD_INPUT
        _complain(f"The job failed. {type(error).__name__}: {error}{_what_is_kept(folder)}")
        return FAILED
