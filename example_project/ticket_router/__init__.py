"""A support-ticket router that learns from a few examples."""
