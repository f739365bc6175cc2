"""Totals, verdicts and their history on the disk. docs/development/records.md gives the format."""
