"""whoknows for the OpenAI Agents SDK."""
