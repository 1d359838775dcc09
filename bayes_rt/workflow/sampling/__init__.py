"""From a model to a fit."""
