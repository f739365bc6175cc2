"""The model folder: its store, manifest, history and packs."""
