"""A throwaway laptop and workstation on loopback, with real sshd, git, tmux and agents. Only the model is scripted."""
