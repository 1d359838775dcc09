"""Outcome families, and the linear predictors that they share."""
