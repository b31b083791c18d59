"""Tells a store that cannot be reached from one that must not be used."""

from whoknows.errors import StoreError


class Inaccessible(StoreError):
    """The fault lies with a disk, its permissions or the way to a server, and may pass."""
