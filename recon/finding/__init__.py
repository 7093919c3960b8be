"""Finding the object's outline in photos that came without masks."""
