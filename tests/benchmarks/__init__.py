"""Benchmarks against other ways of doing the same work. Run them with `make bench`."""
