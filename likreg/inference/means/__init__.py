"""Estimated marginal means and their contrasts. Nothing here reads the rows that were fitted."""
