"""Images, texture sets and signed distances, fitted with the encoders that reconstruction uses."""
