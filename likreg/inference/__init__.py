"""What follows from a maximised likelihood, written once for every kind."""
