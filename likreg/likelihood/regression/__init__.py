"""The likelihood of a family whose parameters follow formulas."""
