"""Covariances of an estimate, and the Wald inference that follows from them."""
