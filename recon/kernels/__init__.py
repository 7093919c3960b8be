"""Compiled CPU loops, each beside the plain torch function that defines it and serves other devices."""
