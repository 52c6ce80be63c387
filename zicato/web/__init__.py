"""Serves the dashboard and the builder to a browser on the same machine."""
