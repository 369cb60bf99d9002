"""What handoff needs from the operating system, on Linux and macOS: folders, files, processes and logins."""
