"""Tells a store that cannot be reached from one that must not be used."""

import apsw

from whoknows.errors import StoreError

_NO_ACCESS = (OSError, apsw.CantOpenError, apsw.ReadOnlyError, apsw.FullError, apsw.IOError, apsw.BusyError)


def is_inaccessible(error: StoreError) -> bool:
    """Whether the fault lies with the disk or its permissions, and not with what the store holds."""
    return isinstance(error.__cause__, _NO_ACCESS)
