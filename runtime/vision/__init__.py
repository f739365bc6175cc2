"""Still images: reading them, choosing a region or tiles, and drawing overlays."""
