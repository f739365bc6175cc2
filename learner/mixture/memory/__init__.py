"""What is remembered of features, and how it is replayed."""
