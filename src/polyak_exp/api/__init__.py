"""The Python API, over which the command line is a thin shell. `polyak_exp` exports its names."""
