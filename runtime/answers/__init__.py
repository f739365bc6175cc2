"""From a frame to its answer: labels, objects and overlays."""
