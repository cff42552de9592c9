"""Estimators, and the estimate that they return."""
