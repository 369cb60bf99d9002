"""What is known of an agent without loading its adapter. Hooks load this, so it imports nothing."""

# On a workstation every process of the agent inherits this, with the handoff's id.
RUN_VARIABLE = "HANDOFF_RUN"
# Set for a process of an agent that handoff starts only to ask it something. Such a process runs no session.
ASKING_VARIABLE = "HANDOFF_ASKING"


class AgentInfo:
    """The names by which handoff, the user and a shell know one agent."""

    def __init__(
        self,
        name: str,
        label: str,
        word: str,
        session_variable: str = "HANDOFF_SESSION",
        sandbox_variable: str = "",
        settings: tuple[str, ...] = (),
    ) -> None:
        # In records and JSON.
        self.name = name
        # As the user reads it.
        self.label = label
        # The program's name, and the word in `install --no-WORD`.
        self.word = word
        # The variable that has the session's id in the agent's shell.
        self.session_variable = session_variable
        # A variable that is set inside the agent's sandbox.
        self.sandbox_variable = sandbox_variable
        # The files and folders that hold its settings, hooks or sign-in, in a project or in the home folder.
        self.settings = settings
