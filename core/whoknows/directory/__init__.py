"""Evidence and a request's features become who knows, how surely, and why. Nothing here does I/O.

All of it is a view of the fold's evidence, and can be rebuilt from what is stored.
"""
