"""The pytest side of zicato. Its public surface is its flags and the hooks in `hookspecs`."""
