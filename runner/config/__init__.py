"""From a command line and YAML to a list of jobs. Only this package imports Hydra."""
