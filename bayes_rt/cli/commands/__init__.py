"""A module for each command: `check` and `run` if it takes a spec, and else `inputs` and `run`.

PyMC and the plots are imported where they are first needed, so that a fault in the data is found before that.
"""
