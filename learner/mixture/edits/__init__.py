"""The steps that need no images."""
