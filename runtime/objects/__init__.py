"""Objects in a prediction, their tracks over time, and what they do in zones and at lines."""
