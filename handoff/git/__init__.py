"""Reading, comparing and writing git checkouts.

`snapshot` reads a `Repo` on the disk into a `Checkout`, which is plain data. `apply` writes one into a repo that
handoff made, and `update` into one that is the user's. `combine` decides how two sides' work goes together.
"""
