"""One adapter per terminal multiplexer."""
