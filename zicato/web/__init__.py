"""The dashboard and the builder, served on loopback."""
