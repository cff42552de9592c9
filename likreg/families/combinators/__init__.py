"""Ways to make one family from another, built in or a user's."""
