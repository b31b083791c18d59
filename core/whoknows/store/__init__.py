"""Where evidence and delegations are kept."""

from whoknows.store.backend import Inaccessible, Row, Statement, Transaction
from whoknows.store.database import Database, open_database

__all__ = ["Database", "Inaccessible", "Row", "Statement", "Transaction", "open_database"]
