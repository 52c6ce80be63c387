"""Makes runs inside a pytest process, under its fixtures and hooks."""
