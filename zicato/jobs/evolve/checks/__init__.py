"""The rules that look at a challenger's files, and not at its scores."""
