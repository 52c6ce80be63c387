import os
import tempfile

from hypothesis import settings

pytest_plugins = ["pytester"]

# Seeded, so that a red run is reproducible, and with no deadline, so that a busy machine is not.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

MEMORY = "/dev/shm"
ROOM_NEEDED = 2**31
"""Several times what the whole suite writes. A container's default of 64 MB is too little."""


def pytest_configure():
    """Keep temporary files in memory if there is room, since jobs write and flush many."""
    if "TMPDIR" in os.environ or not os.access(MEMORY, os.W_OK):
        return
    found = os.statvfs(MEMORY)
    if found.f_bavail * found.f_frsize >= ROOM_NEEDED and not found.f_flag & os.ST_NOEXEC:
        os.environ["TMPDIR"] = tempfile.tempdir = MEMORY
