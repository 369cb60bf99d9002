"""What commands ask of a workstation: status, takeovers, and a way to a pane."""
