"""The default method: a frozen DINOv2, a few prototypes a class, and a small head. See docs/development/mixture.md."""
