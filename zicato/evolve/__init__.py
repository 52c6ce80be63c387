"""The jobs that spend runs. They wire the other packages together."""
