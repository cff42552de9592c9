"""Rows on Dask's workers."""
