"""Evolve under `minimize`: a challenger wins by spending less at the same quality."""
