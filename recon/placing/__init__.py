"""Where the object is among the cameras: its bounds, its table, which way is up, and its size."""
