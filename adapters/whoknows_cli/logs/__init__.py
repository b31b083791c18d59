"""Reads the logs that people have into conversations, with the turns on which a router chose.

A file is a series of records (`files`, `databases`). `formats` gives each record to the reader for its
producer (`messages`, `frameworks`, `tables`, or `spans` and `traces`), or refuses it. Every reader makes
`chats`, some by way of `runs`. Only then is it settled who is who (`speakers`, `members`), and where a router
was asked (`turns`, `readings`).
"""

from whoknows_cli.logs.formats import read_chats
from whoknows_cli.logs.members import read_members
from whoknows_cli.logs.readings import Rules, Turn
from whoknows_cli.logs.tables import labelled
from whoknows_cli.logs.turns import Conversation, Log, find_turns

__all__ = ["Conversation", "Log", "Rules", "Turn", "find_turns", "labelled", "read_chats", "read_members"]
