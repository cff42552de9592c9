"""Residuals, influence, and tests of a model's assumptions."""
