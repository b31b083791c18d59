"""Messages become traces, and traces become integer evidence. Nothing here does I/O."""
