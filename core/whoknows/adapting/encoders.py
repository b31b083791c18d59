"""For programs that need an encoder before their first turn."""

from pathlib import Path

from whoknows.routing.encoder import MINILM, EncoderLike, NotReady, hub_folder

__all__ = ["EncoderLike", "NotReady", "fetch_encoder"]


def fetch_encoder(name: str | None = None) -> Path:
    """Download an encoder unless it is cached, however long that takes, and check that it runs.

    Args:
        name: A model on the hub, as "owner/model". Without it, the default encoder.

    Returns:
        The folder that holds it.

    Raises:
        NotReady: The default cannot be downloaded or loaded. The message says why.
        UsageError: Likewise, for another model.
    """
    if name and name != MINILM.repository:
        return hub_folder(name)
    *_, tokenizer = MINILM.download.fetch()
    try:
        MINILM.encode("ready")
    except NotReady:  # The cached copy is damaged, so this time it is replaced.
        MINILM.download.fetch()
        MINILM.encode("ready")
    return tokenizer.parent
