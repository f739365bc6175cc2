"""Outlines from clicks and boxes. The outline model serves teaching alone, and never enters a model folder."""
