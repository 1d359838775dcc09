"""`python -m bayes_rt` is the `bayes-rt` command."""

import sys

from .cli.arguments import main

if __name__ == "__main__":
    sys.exit(main())
