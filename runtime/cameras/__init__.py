"""Cameras: from a source's frames to one result for each, which sinks subscribe to. Nothing here speaks HTTP."""
