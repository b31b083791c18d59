"""Moved to `backend`."""

from whoknows.store.backend import Inaccessible

__all__ = ["Inaccessible"]
