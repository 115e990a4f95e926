"""Learners under a virtual clock."""
