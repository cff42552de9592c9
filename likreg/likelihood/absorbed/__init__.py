"""Factors whose levels each have a free coefficient, which is maximised out and kept out of theta."""
