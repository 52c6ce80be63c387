"""Statistical tests and intervals. They take numbers and return numbers."""
