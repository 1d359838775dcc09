"""Item response functions, marginal likelihoods, their kernels and simulators."""
