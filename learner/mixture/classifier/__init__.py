"""Learning to classify whole images."""
