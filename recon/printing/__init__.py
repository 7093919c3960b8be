"""From a run's mesh to a solid that prints."""
