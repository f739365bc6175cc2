"""The objects in one answer."""
