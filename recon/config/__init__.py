"""Confs, and the settings that they give."""
