"""Collecting a board's entries as pytest items, and selecting among them."""
