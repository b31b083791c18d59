"""whoknows for Google ADK."""
