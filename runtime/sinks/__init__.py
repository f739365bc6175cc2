"""Where the cameras' results go."""
