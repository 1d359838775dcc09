"""A TOML spec becomes data, a model and a job, whose results go to a folder."""
