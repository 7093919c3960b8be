"""Flags and a conf, to settings, to one function a mode."""
