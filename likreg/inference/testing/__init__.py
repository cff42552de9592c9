"""Tests of hypotheses, and profile likelihoods."""
