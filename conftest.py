"""Settings for the tests and for the notebooks, which pytest runs through nbval."""

import os

from hypothesis import settings

os.environ.setdefault("MINICONTROLAR_BUDGET", "smoke")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
