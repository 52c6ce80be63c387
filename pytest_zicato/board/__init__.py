"""Collects the entries of a board as pytest items, and selects among them."""
