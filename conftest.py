from hypothesis import settings

pytest_plugins = ["pytester"]

# Seeded, so that a red run is reproducible, and with no deadline, so that a busy machine is not.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
