"""How long a new process takes, on an empty compile cache and a warm one, beside another checkout.

    python benchmarks/waiting.py [PATH_TO_OTHER_CHECKOUT]

The two take turns, on the same data and spec. A warm figure is the median of its runs.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import HERE, timed

TO_TABLES = """
import os, bayes_rt as brt
frame = brt.read_table(os.environ["BAYES_RT_REFERENCE_DATA"] + "/chess.csv")
codes = {"missing_scores": [9], "missing_times": [10000], "time_limit": 30}
data = brt.Responses.from_wide(frame, scores="Y*", times="RT*", time_unit="s", person="person", **codes)
fit = brt.sample(brt.hm(data), random_seed=1)
brt.item_table(fit), brt.person_scores(fit)
assert brt.verdict(fit).converged
"""
WARM_RUNS = 3


def seconds(checkout, arguments, folder):
    """CPU and wall seconds of Python on a checkout's code, with its compile cache in a folder."""
    folder.mkdir(exist_ok=True)
    environment = os.environ | {"PYTHONPATH": str(checkout), "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
    options = {"cwd": folder, "env": environment, "stdout": subprocess.DEVNULL, "check": True}
    return timed(subprocess.run, [sys.executable, *arguments], **options)[1:]


def compared(arguments, *others):
    checkouts = [HERE.parent.resolve(), *others]
    with tempfile.TemporaryDirectory() as root:
        for cache, runs in (("cold", 1), ("warm", WARM_RUNS)):
            rounds = [
                [seconds(checkout, arguments, Path(root, str(n))) for n, checkout in enumerate(checkouts)]
                for _ in range(runs)
            ]
            medians = [
                [*map(statistics.median, zip(*each, strict=True))] for each in zip(*rounds, strict=True)
            ]
            (cpu, wall), *rest = medians
            yield f"{cache}: {wall:.1f} s, {cpu:.1f} CPU s" + "".join(
                f"; the other {theirs:.1f} s, {their_cpu:.1f} CPU s; ours takes {wall / theirs:.0%}"
                for their_cpu, theirs in rest
            )


def fit_command(*others):
    spec = (others[0] if others else HERE.parent.resolve()) / "models" / "hm.toml"
    return compared(["-m", "bayes_rt", "fit", str(spec), "--out", "out", "--overwrite"], *others)


CASES = {
    "from a new process to the chess tables": lambda *others: compared(["-c", TO_TABLES], *others),
    "bayes-rt fit models/hm.toml": fit_command,
}

if __name__ == "__main__":
    for name, case in CASES.items():
        for line in case(*(Path(path).resolve() for path in sys.argv[1:2])):
            print(f"{name} | {line}", flush=True)
