"""Holding the finished mesh against the photos."""
