"""What a user of each host feels: all model calls, tokens, and the wait for the answer."""
