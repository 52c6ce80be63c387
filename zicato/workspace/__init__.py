"""The files under `.zicato/`, which are the only truth about past work."""
