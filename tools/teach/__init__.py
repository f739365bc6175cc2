"""`cil serve --teach`: teaching on the live page. Only the worker's process imports torch."""
