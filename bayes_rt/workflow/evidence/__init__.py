"""Marginal likelihoods, Bayes factors and the comparison of fits."""
