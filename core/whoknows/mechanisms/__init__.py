"""Plugins that decide who speaks, what they are shown and when a discussion ends."""

from whoknows.mechanisms.cascade import Cascade
from whoknows.mechanisms.credit import Lines
from whoknows.mechanisms.dissent import Dissent
from whoknows.mechanisms.knows import Knows
from whoknows.mechanisms.offers import Offers
from whoknows.mechanisms.quorum import Quorum
from whoknows.mechanisms.referral import Referral
from whoknows.mechanisms.rooms import FairShare, Opening, room
from whoknows.mechanisms.thresholds import Thresholds

__all__ = [
    "Cascade",
    "Dissent",
    "FairShare",
    "Knows",
    "Lines",
    "Offers",
    "Opening",
    "Quorum",
    "Referral",
    "Thresholds",
    "room",
]
