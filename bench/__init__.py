"""The benchmark. `python -m bench` measures, and `python -m bench.report` updates the docs."""
