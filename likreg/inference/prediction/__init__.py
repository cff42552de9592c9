"""Predictions, their intervals, and marginal effects."""
