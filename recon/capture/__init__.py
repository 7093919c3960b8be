"""Files on disk to one validated `Capture`."""
