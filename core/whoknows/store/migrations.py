"""The schema's versions. The scripts are written for SQLite, and `postgres_schema` translates them."""

from importlib.resources import files

from whoknows.errors import StoreError

# The scripts that lead to each version, from 1 on. Neither a released entry nor its scripts ever change.
# A script whose name starts with a dialect is for that database alone.
VERSIONS: list[tuple[str, ...]] = [
    ("evidence.sql", "queue.sql", "sqlite_only.sql"),
    ("evidence_2.sql", "decisions_2.sql", "queue_2.sql", "budgets_2.sql"),
    ("store_3.sql", "evidence_3.sql", "postgres_3.sql", "queue_3.sql", "review_3.sql"),
]
SCRIPTS = files("whoknows.store") / "schema"
DIALECTS = ("sqlite", "postgres")


def is_current(version: int, store: str) -> bool:
    """Whether a store needs no migration. One from a newer release is refused."""
    if version > len(VERSIONS):
        raise StoreError(
            f"The store {store} has schema version {version}, and this release reads up to "
            f"{len(VERSIONS)}. Upgrade whoknows."
        )
    return version == len(VERSIONS)


def scripts_after(version: int, dialect: str, until: int | None = None) -> list[str]:
    return [
        (SCRIPTS / name).read_text("utf-8")
        for names in VERSIONS[version:until]
        for name in names
        if name.startswith(dialect) or not name.startswith(DIALECTS)
    ]
