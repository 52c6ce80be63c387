"""The private copies of the repository in which runs are made."""
