"""Design matrices: columns of numbers, from formulas or from arrays."""
