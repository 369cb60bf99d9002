"""Small programs that support sessions on this machine: the logout test, and a git filter."""
