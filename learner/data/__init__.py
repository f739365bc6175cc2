"""Labelled images, from folders or from memory."""
