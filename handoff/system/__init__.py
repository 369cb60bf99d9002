"""The operating system: folders, files, processes and logins."""
