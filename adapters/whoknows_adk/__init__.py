"""whoknows for Google's Agent Development Kit."""

try:
    import google.adk  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "whoknows_adk needs Google ADK. Install whoknows with its extra: [adk]."
    ) from error

from whoknows_adk.plugin import RoutingPlugin

__all__ = ["RoutingPlugin"]
