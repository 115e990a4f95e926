"""From cells and indices as written to the numbers that a model takes."""
