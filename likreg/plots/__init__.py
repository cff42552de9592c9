"""Plots of fits and of studies, with matplotlib."""
