"""What the methods that train a backbone share."""
