"""What users get back: fits, summaries and reports."""
