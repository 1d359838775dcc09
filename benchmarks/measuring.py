"""Clocks, and the running of code in a process of its own."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent


def reference_data():
    return Path(os.environ["BAYES_RT_REFERENCE_DATA"])


def cpu_seconds():
    """Of this process and of its children that have ended."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed(function, *arguments, **options):
    """The result, the CPU seconds and the wall seconds."""
    cpu, wall = cpu_seconds(), time.perf_counter()
    return function(*arguments, **options), cpu_seconds() - cpu, time.perf_counter() - wall


def in_new_process(arguments, cache=None):
    """Run Python. Returns what it printed, and a line with its time and peak memory."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([*sys.path[:2], os.environ.get("PYTHONPATH", "")])
    }
    if cache is not None:
        environment["PYTENSOR_FLAGS"] = f"base_compiledir={cache}"
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        cost = (
            f"{time.perf_counter() - start:.1f} s, {sum(usage[:2]):.1f} CPU s, {usage.ru_maxrss / 1024:.0f} "
            "MB"
        )
        return output.read().strip(), cost + (
            f", EXIT STATUS {process.returncode}" if process.returncode else ""
        )
