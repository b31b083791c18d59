"""Checks a team's settings, opens its store and puts its router together.

This is where numpy is first imported, so a program that never makes a team never pays for it.
"""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from whoknows.errors import UsageError
from whoknows.fold.transcript import digest
from whoknows.hooks import Encoder
from whoknows.members import Member, check_tolerance
from whoknows.plugins import Plugins
from whoknows.routing import built_in
from whoknows.routing.encoder import MINILM, EncoderLike, as_encoder, find_encoder
from whoknows.routing.no_encoder import NoEncoder
from whoknows.routing.replica import Replica
from whoknows.routing.router import Router
from whoknows.store import rosters
from whoknows.store.backend import Inaccessible
from whoknows.store.database import Database, open_database
from whoknows.store.evidence import EvidenceStore
from whoknows.store.journal import Journal
from whoknows.store.rosters import Profile, team_names, teams_with

log = logging.getLogger("whoknows")


def check_settings(
    name: object, selector: object, instructions: object, tolerance: float, timeout: float
) -> None:
    """Raise `UsageError` for the first of these arguments of `Team` that cannot work."""
    if name is not None and not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise UsageError(f"A team's name must be one line of text; got {name!r}.")
    if selector is not None and not callable(selector):
        raise UsageError("The selector must be a function that takes a prompt and returns the model's reply.")
    if not isinstance(instructions, str):
        raise UsageError(f"The instructions must be text; got {type(instructions).__name__}.")
    check_tolerance(tolerance)
    if not isinstance(timeout, int | float) or not 0 < timeout <= 86_400:
        raise UsageError(f"The timeout is in seconds, above 0 and up to a day; got {timeout!r}.")


def default_name(names: Sequence[str]) -> str:
    """The members' names, joined. A digest tells teams apart where that would be long or ambiguous."""
    joined = "+".join(sorted(names))
    is_ambiguous = any("+" in name for name in names)
    if len(joined) > 60 or is_ambiguous:
        return f"{joined[:48]}…{digest(*sorted(names))[:10]}"
    return joined


def open_router(
    store: str | os.PathLike[str] | None,
    profile: Profile,
    encoder: EncoderLike | None,
    plugins: tuple[object, ...],
    *,
    is_named: bool,
    frozen: bool,
    shadow: bool,
    preview: bool,
    excerpts: bool,
    fallback: str | None,
) -> tuple[Database, Router]:
    """A hold on the store, which the caller must close, and the team's router."""
    loaded = Plugins(plugins, built_in=[built_in])
    chosen, notes = _choose_encoder(encoder, loaded)
    database = open_database(store, read_only=frozen, may_be_away=True)
    try:
        _check_known(database, profile, is_named=is_named)
        replica = Replica.shared(database, replace(profile, encoder=chosen.name), chosen)
        journal = Journal(
            database, profile.name, excerpts=excerpts, tolerance=profile.tolerance, encoder=chosen.name
        )
        notes = [*loaded.faults, *notes]
        return database, Router(
            replica, journal, loaded, shadow=shadow, preview=preview, fallback=fallback, notes=notes
        )
    except BaseException:
        database.close()
        raise


def stored_options(
    database: Database, team: str, given: Mapping[str, Any]
) -> tuple[Sequence[Member], dict[str, Any]]:
    """A stored team's members, and its arguments for `Team`. Those that are `given` prevail."""
    kept = rosters.profile(database, team)
    if not kept or not kept.members:
        raise UsageError(f"The store has no team named {team!r}. It has {team_names(database)[:20]}.")
    stored: dict[str, Any] = {"instructions": kept.instructions, "tolerance": kept.tolerance}
    if "encoder" not in given and not given.get("plugins"):  # A plugin may give the encoder.
        stored["encoder"] = stored_encoder(database, kept)
    return kept.members, {key: value for key, value in stored.items() if value is not None} | dict(given)


def stored_encoder(database: Database, profile: Profile) -> Encoder:
    """The default and a model from the hub are found by name. In place of another, n-grams work alone."""
    if profile.encoder is None:  # An early release did not record it.
        return MINILM if EvidenceStore(database, profile.name, MINILM.name).has_vectors() else NoEncoder()
    return find_encoder(profile.encoder) or NoEncoder()


def _choose_encoder(given: EncoderLike | None, plugins: Plugins) -> tuple[Encoder, list[str]]:
    """The team's encoder, and a note for each plugin that failed to give one."""
    faults: list[str] = []
    for result in plugins.ask("whoknows_encoder") if given is None else ():
        if isinstance(result.value, Encoder):
            return result.value, faults
        if result.error or result.value:
            faults.append(f"the plugin {result.plugin} gave no encoder")
    return MINILM if given is None else as_encoder(given), faults


def _check_known(database: Database, profile: Profile, *, is_named: bool) -> None:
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
