"""Run the benchmarks, with the peers beside us, and print one line for each figure.

    python benchmarks/run.py                    # everything
    python benchmarks/run.py sampling:chess     # a section, or its cases whose names hold a word

The real data come from BAYES_RT_REFERENCE_DATA. Stan needs CMDSTAN, and the R packages need Rscript. A peer
that is not installed is reported as such.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import factors
import functions
import plans
import point_estimates
import sampling
import scale
import timed_models
import waiting

SECTIONS = {
    "sampling": sampling.CASES,
    "timed": timed_models.CASES,
    "factors": factors.CASES,
    "plans": plans.CASES,
    "waiting": waiting.CASES,
    "point_estimates": point_estimates.CASES,
    "scale": scale.CASES,
    "functions": functions.CASES,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("chosen", nargs="*", default=list(SECTIONS), metavar="SECTION[:WORD]")
    for choice in parser.parse_args().chosen:
        section, _, word = choice.partition(":")
        for name, case in SECTIONS[section].items():
            if word in name:
                for line in case():
                    print(f"{section} | {name} | {line}", flush=True)
