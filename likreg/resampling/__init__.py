"""Refitting a model many times: simulation, the bootstrap and Monte Carlo studies."""
