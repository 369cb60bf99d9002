"""What handoff keeps on disk."""
