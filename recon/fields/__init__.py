"""The signed distance and the colour of a point."""
