"""Cameras: from a source's frames to one result for each, which sinks subscribe to. Nothing here speaks HTTP."""

LOOK_EVERY_SECONDS = 30.0  # even a still scene goes through the engine this often
