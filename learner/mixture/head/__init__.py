"""The segmentation head in torch."""
