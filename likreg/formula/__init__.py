"""The formula language: its grammar, its terms and the functions that it may call."""
