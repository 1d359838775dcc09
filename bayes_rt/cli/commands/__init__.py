"""A module for each command, with `check` and `run`.

PyMC and the plots are imported where they are first needed, so that a fault in the data is found before that.
"""
