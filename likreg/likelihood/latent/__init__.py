"""Coefficients that are integrated out of a regression: random effects and, under REML, the main coefficients."""
