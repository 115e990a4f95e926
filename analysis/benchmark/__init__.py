"""The figures in docs/benchmarks.md."""
