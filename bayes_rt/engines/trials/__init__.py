"""The likelihoods of trials."""
