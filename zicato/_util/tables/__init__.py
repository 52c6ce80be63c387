"""Reads rows from the files in which people keep data. `reading.py` is the way in."""
