"""Opens a team's store and puts its router together.

This is where numpy is first imported, so a program that never makes a team never pays for it.
"""

import logging
from contextlib import suppress
from dataclasses import replace

from whoknows.errors import UsageError
from whoknows.hooks import Encoder
from whoknows.plugins import Plugins
from whoknows.routing import built_in
from whoknows.routing.encoder import MINILM, EncoderLike, as_encoder, find_encoder
from whoknows.routing.no_encoder import NoEncoder
from whoknows.routing.replica import Replica
from whoknows.routing.router import Router
from whoknows.store.backend import Inaccessible
from whoknows.store.database import Database
from whoknows.store.evidence import EvidenceStore
from whoknows.store.journal import Journal
from whoknows.store.rosters import Profile, team_names, teams_with

log = logging.getLogger("whoknows")


def load_plugins(given: tuple[object, ...]) -> Plugins:
    return Plugins(given, built_in=[built_in])


def choose_encoder(given: EncoderLike | None, plugins: Plugins) -> tuple[Encoder, list[str]]:
    """The team's encoder, and a note for each plugin that failed to give one."""
    faults: list[str] = []
    for result in plugins.ask("whoknows_encoder") if given is None else ():
        if isinstance(result.value, Encoder):
            return result.value, faults
        if result.error or result.value:
            faults.append(f"the plugin {result.plugin} gave no encoder")
    return MINILM if given is None else as_encoder(given), faults


def stored_encoder(database: Database, profile: Profile) -> Encoder:
    """The default and a model from the hub are found by name. In place of another, n-grams work alone."""
    if profile.encoder is None:  # An early release did not record it.
        return MINILM if EvidenceStore(database, profile.name, MINILM.name).has_vectors() else NoEncoder()
    return find_encoder(profile.encoder) or NoEncoder()


def assemble(
    database: Database,
    profile: Profile,
    encoder: Encoder,
    plugins: Plugins,
    *,
    shadow: bool,
    excerpts: bool,
    fallback: str | None,
    notes: list[str],
) -> Router:
    replica = Replica.shared(database, replace(profile, encoder=encoder.name), encoder)
    journal = Journal(
        database, profile.name, excerpts=excerpts, tolerance=profile.tolerance, encoder=encoder.name
    )
    return Router(
        replica, journal, plugins, shadow=shadow, fallback=fallback, notes=[*plugins.faults, *notes]
    )


def check_known(database: Database, profile: Profile, *, is_named: bool) -> None:
    """Speak up if a team is about to start with no evidence, and the user may not expect that."""
    with suppress(Inaccessible):
        if EvidenceStore(database, profile.name, "").state().epoch is not None:
            return
        if database.read_only:
            teams = team_names(database)[:20]
            raise UsageError(f"The store has no team named {profile.name!r} to route from. It has {teams}.")
        if not is_named and (kin := teams_with(database, {member.name for member in profile.members})):
            log.warning(
                "The team %s starts fresh, without the evidence of %s. "
                "Give a team a name to keep its evidence while its members change.",
                profile.name,
                kin[0],
            )
