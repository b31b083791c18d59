"""Routing benchmarks. From the repository's root: `python -m benchmarks.routing COMMAND DATA_FOLDER`."""
