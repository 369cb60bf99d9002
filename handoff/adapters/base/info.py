"""What is known of an agent without loading its adapter. Hooks load this, so it imports nothing."""

# On a workstation every process of the agent inherits this, with the handoff's id.
RUN_VARIABLE = "HANDOFF_RUN"
# Set for a process of an agent that handoff starts only to ask it something. Such a process runs no session.
ASKING_VARIABLE = "HANDOFF_ASKING"


class AgentInfo:
    def __init__(
        self, name: str, label: str, word: str, session_variable: str = "HANDOFF_SESSION", sandbox_variable: str = ""
    ) -> None:
        self.name, self.label = name, label
        # The program's name, and the word in `install --no-WORD`.
        self.word = word
        # In the agent's shell: the variable with the session's id, and one that is set inside its sandbox.
        self.session_variable, self.sandbox_variable = session_variable, sandbox_variable
