"""Colour and normal maps for a light mesh, from the photos and the full solid."""
