"""`cil bench`: every method on the same work. See docs/development/bench.md."""
