"""`cil bench`: every method on the same work. See docs/bench.md."""
