"""The built-in families, each written with `@family` as a user would write it."""
