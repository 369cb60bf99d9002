"""What ./integration/benchmark runs."""
