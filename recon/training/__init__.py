"""From a capture to a trained model."""
