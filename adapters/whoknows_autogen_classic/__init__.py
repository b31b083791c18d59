"""whoknows for classic AutoGen: the `autogen` package, with the 0.2 API."""

from importlib.util import find_spec

if not find_spec("autogen"):
    raise ModuleNotFoundError(
        "whoknows_autogen_classic needs classic AutoGen. Install whoknows with its extra: [autogen-classic]."
    )

from whoknows_autogen_classic.selection import SpeakerSelection, speaker_selection_method

__all__ = ["SpeakerSelection", "speaker_selection_method"]
