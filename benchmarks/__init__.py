"""Benchmarks that need a checkout, or more than the package. Run one as `python -m benchmarks.NAME`."""
