"""whoknows for classic AutoGen: the 0.2 API, which `autogen` and ag2 0.x both install as `autogen`."""

from importlib.util import find_spec

if not find_spec("autogen"):
    raise ModuleNotFoundError(
        "whoknows_autogen_classic needs classic AutoGen. Install either autogen[openai] or 'ag2[openai]<1'. "
        "They overwrite each other, so the extra [autogen-classic] installs neither."
    )

from whoknows_autogen_classic.selection import SpeakerSelection, decision_id, speaker_selection_method

__all__ = ["SpeakerSelection", "decision_id", "speaker_selection_method"]
