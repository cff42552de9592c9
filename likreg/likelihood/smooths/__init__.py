"""Smooths and ridge terms: coefficients of a regression that have a normal prior, and are integrated out."""
