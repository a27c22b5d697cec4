"""A network that estimates the fundamental matrix of two photos without matching points."""
