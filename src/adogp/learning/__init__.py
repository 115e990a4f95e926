"""Models, projections, step rules and push-sum arithmetic: compiled, with no MPI and no files."""
