"""The way home: fetching a session's work, and putting it into the user's checkouts."""
