"""Where a model's rows live, and how a pass over them runs."""
