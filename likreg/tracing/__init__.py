"""Freezing a user's function: as a copy with all that it reads, and as the program that JAX traces from it."""
