"""What the hot loops are built with: linking, caching and vector arithmetic over numba."""
