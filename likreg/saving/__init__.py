"""Saved models. docs/saved-models.md defines the format, and every release must go on reading what it describes.

Each module writes a section of the file and reads it back. A key names a statistical quantity and is written out, so
that no change to a class can change the format.
"""
