"""Reading and writing checkouts."""
