"""Log-likelihoods as functions of one unconstrained vector."""
