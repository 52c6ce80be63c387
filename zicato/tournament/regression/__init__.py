"""The CI gate's decision: whether the head is worse than the base."""
