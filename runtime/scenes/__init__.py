"""One view over time: tracks, zones, lines and counts."""
