"""The `bayes-rt` command: a TOML spec becomes data, a model and a job, whose results go to a folder."""
