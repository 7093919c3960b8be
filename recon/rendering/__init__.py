"""Where to sample a ray, and what the samples add up to."""
