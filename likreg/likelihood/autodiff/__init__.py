"""Tracing, differentiating and compiling log-densities with JAX."""
