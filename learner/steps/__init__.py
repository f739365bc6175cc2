"""Proposing a step, judging it, and committing it."""
