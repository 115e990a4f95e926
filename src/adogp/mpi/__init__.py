"""Learners as MPI ranks."""
