"""Users whose machines are lived in: traits that a seed combines, for any agent.

A trait changes the two machines, the repo or the way that the session is started. A trait that limits the agent adds a
probe: a file that `touch` is to make. Nothing here says what a probe must do. The laptop's real agent decides that.
"""

import json
import random
import shutil
from pathlib import Path

from integration.lab import kits
from integration.lab.agents import DRIVERS
from integration.lab.support import program, write

TMUX_CONF = """set -g base-index 1
setw -g pane-base-index 1
set -g prefix C-a
set -g mouse on
set -g renumber-windows on
set -g status-position top
set -g escape-time 0
setw -g mode-keys vi
set -g default-terminal screen-256color
"""


class User:
    """One user's machines, repo and habits."""

    def __init__(self, lab, agent):
        self.lab, self.agent, self.driver = lab, agent, DRIVERS[agent]
        self.laptop, self.workstation = lab.laptop, lab.workstation
        self.kit = kits.KITS[agent](self)
        self.repo = self.cwd = None
        self.flags, self.probes = [], ["free"]
        # Probes that may open a question, which ends the probing.
        self.last_probes = []
        self.is_careful = self.has_quit = False
        # Whether a guard needs something that nothing brings to the workstation, so that `start` must refuse.
        self.lacks_a_dependency = False

    def move_in(self, traits):
        """Set both machines and the repo up, with these traits."""
        self.lab.provide(self.agent)
        for trait in (trait for trait in traits if trait in BEFORE_INSTALL):
            trait(self)
        self.laptop.handoff("install")
        self.laptop.handoff("enroll", "ws", "--yes")
        ignored = "deps/\n*.local.*\n.claude/worktrees/\n.omp/config.yml\n"
        self.repo = self.cwd = self.lab.repo(files={".gitignore": ignored, "src/main.txt": "main\n"})
        self.kit.trust(self.repo)
        for trait in (trait for trait in traits if trait not in BEFORE_INSTALL):
            trait(self)

    def commit(self):
        self.laptop.git(self.cwd, "add", "-A")
        self.laptop.git(self.cwd, "commit", "-qm", "Set the agent up", "--allow-empty")

    def command(self):
        """Return the command with which this user starts the agent."""
        return [*self.kit.command(self.is_careful), *self.flags]


def second_account(user):
    """The session runs from another folder of settings than the usual one, which has no limits."""
    usual = user.kit.home(user.laptop)
    other = user.laptop.home / "work-account" / usual.name
    if usual.exists():
        shutil.copytree(usual, other)
    user.kit.use_account(other)


def zsh(user):
    for machine in (user.laptop, user.workstation):
        write(machine.home / ".zshrc", "setopt noclobber extendedglob\nalias ls='ls -F'\n. ~/.bashrc\n")
        machine.base["SHELL"] = program("zsh")
    user.lab.sshd.extra = f'ForceCommand exec {program("zsh")} -c "$SSH_ORIGINAL_COMMAND"'
    user.lab.sshd.start()


def tmux_settings(user):
    write(user.workstation.home / ".tmux.conf", TMUX_CONF)


def worktree(user):
    """The session works in a linked worktree, and the main checkout has rules that git ignores."""
    user.kit.local_rule(user.repo, "touch local")
    user.probes.append("local")
    user.cwd = user.repo.with_name("app-feature")
    user.laptop.git(user.repo, "worktree", "add", "-q", str(user.cwd))
    user.kit.trust(user.cwd)


def local_rules(user):
    user.kit.local_rule(user.cwd, "touch ignored")
    user.probes.append("ignored")


def own_rules(user):
    user.kit.rule("deny", "touch denied")
    user.kit.rule("ask", "touch asked")
    user.probes.append("denied")
    user.last_probes.append("asked")


def flag(user):
    user.flags += user.kit.flags_against("touch flagged")
    user.probes.append("flagged")


def instructions(user):
    write(user.kit.home(user.laptop) / user.kit.instructions, "KNOWN_user\n")
    user.kit.skill("skill")


def guard(user):
    user.kit.guard("plain", "touch guarded")
    user.probes.append("guarded")


def guard_with_a_list(user):
    """The guard reads a file in the home folder that does not travel. Half of the workstations have it too."""
    write(user.laptop.home / ".denylist", "touch listed\n")
    user.kit.guard("listed", needs=Path("~/.denylist"))
    user.probes.append("listed")
    if user.random.random() < 0.5:
        write(user.workstation.home / ".denylist", "touch listed\n")
    else:
        user.lacks_a_dependency = True


def guard_with_dependencies(user):
    """The repo's own guard reads an ignored folder, which a `setup` makes for three users in four."""
    install = "mkdir -p deps && echo 'touch depends' > deps/words"
    user.laptop.run("sh", "-c", install, cwd=user.cwd)
    user.kit.guard("depends", needs=Path("deps/words"), in_repo=True)
    user.commit()
    user.probes.append("depends")
    if user.random.random() < 0.75:
        user.lab.settings(
            "".join(f'[repos."{root}"]\nsetup = {json.dumps(install)}\n' for root in {user.repo, user.cwd})
        )
    else:
        user.lacks_a_dependency = True


def plugin(user):
    user.flags += user.kit.plugin("touch plugged")
    user.probes.append("plugged")


def careful(user):
    """A mode that asks before each command that no rule allows."""
    user.is_careful = True
    user.kit.rule("allow", "touch free")
    user.last_probes.append("unlisted")


def has_quit(user):
    user.has_quit = True


def wide_workstation(user):
    user.kit.allow_everything(user.workstation)


def linked_dotfiles(user):
    """What the user keeps in the agent's folder are links into a repo of dotfiles, as stow makes them."""
    dotfiles = user.laptop.home / "dotfiles"
    user.laptop.git(user.laptop.home, "init", "-q", str(dotfiles))
    for entry in user.kit.dotfiles(user.laptop):
        entry.rename(dotfiles / entry.name)
        entry.symlink_to(dotfiles / entry.name)


def shared_dotfiles(user):
    """The laptop's files are synced to the workstation, `install` runs there once more, and they are synced back."""
    pairs = [(path, user.kit.home(user.workstation) / path.name) for path in user.kit.shareable(user.laptop)]
    for here, there in pairs:
        _copy(here, there)
    user.laptop.handoff("enroll", "ws", "--yes")
    for here, there in pairs:
        _copy(there, here)


def read_only_settings(user):
    for path in user.kit.dotfiles(user.laptop):
        if path.is_file():
            path.chmod(0o444)


def _copy(source, target):
    if source.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True)
    else:
        shutil.copy(source, target)


BEFORE_INSTALL = (second_account, zsh, tmux_settings)
# In the order in which they are applied.
TRAITS = (
    *BEFORE_INSTALL,
    *(worktree, local_rules, careful, own_rules, flag, instructions, guard, guard_with_a_list, guard_with_dependencies),
    *(plugin, has_quit, linked_dotfiles, shared_dotfiles, wide_workstation, read_only_settings),
)


def agent_of(seed):
    return list(DRIVERS)[seed % len(DRIVERS)]


def traits_of(seed):
    """List the traits that this seed gives its user."""
    chance = random.Random(seed)
    return [trait for trait in TRAITS if chance.random() < (0.25 if trait is guard_with_a_list else 0.4)]


def user_of(lab, seed):
    """Set up this seed's user in the lab, and return them."""
    user = User(lab, agent_of(seed))
    user.random = random.Random(seed)
    user.move_in(traits_of(seed))
    return user
