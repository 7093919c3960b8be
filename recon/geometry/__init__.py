"""Cameras, rays and bounds: pure maths."""
