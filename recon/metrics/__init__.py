"""Scores of meshes and images against references."""
