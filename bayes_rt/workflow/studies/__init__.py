"""Studies of many simulated data sets."""
