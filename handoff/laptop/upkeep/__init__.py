"""Setting machines up, checking them and clearing up after handoffs."""
