"""Renders an epoch, an eval or a gate as a self-contained HTML page."""
