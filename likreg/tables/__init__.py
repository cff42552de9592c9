"""A user's table, read as typed columns at the rows in use."""
