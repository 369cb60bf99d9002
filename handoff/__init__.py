"""Move a live coding-agent session to a workstation."""

import gc

# Every process is short-lived or mostly idle, and a collection after each 700 objects slows its start.
gc.set_threshold(20_000)

__version__ = "0.3.0"
