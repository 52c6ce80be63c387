"""Reads what users write (settings, board, brief and scoring) and computes the hash of it all."""
