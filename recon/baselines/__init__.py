"""The published methods: large networks from a sphere, sampled along whole rays."""
