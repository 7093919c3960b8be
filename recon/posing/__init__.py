"""Finding cameras for photos that have none, and checking those that were given."""
