"""What each command prints, asks and exits with."""
