"""The CI gate, which compares the working tree with a commit."""
