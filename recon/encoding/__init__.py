"""Learned features of a point: tables, modulation, PEPS and attention."""
