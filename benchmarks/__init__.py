"""Measurements of the product. Each runs as `python -m benchmarks.NAME` and ends with one line of JSON."""
