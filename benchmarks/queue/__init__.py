"""The queue beside its peers. Run `python -m benchmarks.queue` from the repository's root."""
