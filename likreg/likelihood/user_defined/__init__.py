"""The likelihood of `lr.mle`: a function of the user's, its parameters and its data."""
