"""Where evidence and delegations are kept."""

from whoknows.store.database import Database, Row, Transaction, open_database

__all__ = ["Database", "Row", "Transaction", "open_database"]
