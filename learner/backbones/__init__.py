"""The frozen networks that turn images into features."""
