"""Which teams have been told to follow their own router. A team of None stands for all of them."""

from whoknows.errors import UsageError
from whoknows.store.database import Database, Transaction

IS_PAUSED = "EXISTS (SELECT 1 FROM pauses WHERE team IN ('', ?))"
"""An expression, whose parameter is a team's name."""


def read_pauses(database: Database) -> dict[str | None, float]:
    return {team or None: at for team, at in database.read("SELECT team, at FROM pauses ORDER BY team")}


def pause(database: Database, team: str | None) -> None:
    insert = "INSERT INTO pauses (team, at) VALUES (?, ?) ON CONFLICT DO NOTHING"
    database.write(lambda tx: tx.execute(insert, [team or "", tx.now()]))


def resume(database: Database, team: str | None) -> None:
    def work(tx: Transaction) -> None:
        if team and tx.execute("SELECT 1 FROM pauses WHERE team = ''"):
            raise UsageError("Every team in the store is paused, so they can only be resumed together.")
        tx.execute("DELETE FROM pauses WHERE ? IN ('', team)", [team or ""])

    database.write(work)
