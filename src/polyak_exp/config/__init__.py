"""From a YAML file or a mapping to a checked `Plan`. Nothing here imports Numba, so a mistake is reported at once."""
