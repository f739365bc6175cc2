"""What a model has been shown: its good parts, and the views that it can judge."""
