"""A case to one validated `Capture`."""
