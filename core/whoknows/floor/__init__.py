"""Eligibility, bids and stopping become a decision, or a question for the selector. Nothing here does I/O."""
