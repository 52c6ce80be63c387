"""Running a board's entries as ordinary tests."""
