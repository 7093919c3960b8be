"""Generated photo sets whose surface is known exactly."""
