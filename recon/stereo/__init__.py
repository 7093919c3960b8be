"""Comparing photos with each other: patches, depth maps and the starting surface."""
