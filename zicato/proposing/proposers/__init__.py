"""The built-in proposers, and the adapters for those that users write."""
