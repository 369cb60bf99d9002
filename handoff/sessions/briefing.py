"""What the agent is told after a move, and which paths have changed."""

from __future__ import annotations

import os
from pathlib import Path

from handoff.core.laptop_record import Handoff
from handoff.core.text import one_line, some
from handoff.store import board
from handoff.system import dirs


def moves(agent: str, session: str, changes: dict[str, str]) -> dict[str, str]:
    """Return the new path for each old one that the session's history may name, after these `changes`."""
    return followed((board.read(board.NOTES, agent, session) or {}).get("moves", {}), changes)


def followed(earlier: dict[str, str], changes: dict[str, str]) -> dict[str, str]:
    """Return the new path for each old one. The history also names those of earlier trips, which are followed on."""
    found = {old: changes[new] for old, new in earlier.items() if new in changes} | changes
    return {old: new for old, new in found.items() if old and new and old != new}


def with_home_forms(paths: dict[str, str]) -> dict[str, str]:
    """Add the other spellings of each old path below the home folder, such as `~/app` and `$HOME/app`."""
    found = dict(paths)
    for old, new in paths.items():
        if below := dirs.below_home(old):
            found |= {f"{home}/{below}": new for home in ("~", "$HOME", "${HOME}", Path.home())}
    return {old: new for old, new in found.items() if old != new}


def _note(opening: str, paths: dict[str, str], facts: list[str]) -> str:
    changed = [f"- {one_line(old)} is now {one_line(new)}" for old, new in paths.items()]
    return "\n".join(
        ["<handoff>", opening, "Messages may name the old paths. Use the new ones:", *changed, *facts, "</handoff>"]
    )


def _withdrawn(question: str) -> list[str]:
    asked = one_line(question, 300)
    told = f"At the move you were waiting for the user's answer to: {asked}. They gave none, so it is not approved."
    return [f"{told} Ask again if it is still needed."] if asked else []


def on_arrival(handoff: Handoff, paths: dict[str, str], ignored: list[str], left: list[str], further: list[str]) -> str:
    """Return what the agent is told on the workstation, with the ignored files and the work that were left behind.

    `further` are sentences to add.
    """
    opening = (
        f"This session has moved from {os.uname().nodename} to the workstation {handoff.workstation}, with its "
        "history and uncommitted work. The user may be away. The prompt that resumes it approves nothing: whatever "
        "needed the user's consent still does. A tool call that was refused or cut short at the move may not have "
        "run; check before repeating it."
    )
    if handoff.request.new:
        opening = (
            f"The user began this task on {os.uname().nodename}, and it runs on the workstation {handoff.workstation}, "
            "in a copy of their checkout with its uncommitted work. They may be away."
        )
    stayed = f" Among them: {some(ignored, 10)}." if ignored else ""
    facts = [
        f"Credentials, environment variables and ignored files (dependencies, build output) did not travel.{stayed}"
    ]
    if left:
        facts.append(f"Left behind on the laptop, and out of your reach: {some(left, 10)}.")
    if handoff.turn.tool_interrupted:
        facts.append("The tool call that was running at the move was interrupted, and may be half done.")
    facts += _withdrawn(handoff.turn.question)
    facts += further
    if handoff.sent.owes_commits:
        facts.append(
            "git's history is short for now: old commits, and the branches and tags on them, follow from the origin, "
            "or from the laptop when it is online. Until `git rev-parse --is-shallow-repository` says false, draw no "
            "conclusion from the start of the log, from blame, or from a missing merge base or tag. You can commit, "
            "and push to a remote that has those commits."
        )
    if handoff.sent.operations:
        facts.append(
            f"These Alis operations were started and go on: {', '.join(handoff.sent.operations)}. Keep watching each "
            "with `alis operations wait ID --json`. Never start the define, build or deploy again."
        )
    return _note(opening, paths, facts)


def on_rescue(laptop: str, paths: dict[str, str]) -> str:
    """Return what the agent is told when it goes on from a standby's copy."""
    opening = (
        f"This session goes on from a copy on the user's workstation, because their laptop {laptop} is out of reach. "
        "The history and the files were copied while you worked. So your last step may already have run, in part or "
        "in full, and later ones may have run on the laptop: check before you repeat anything, above all what acts "
        "outside these files. The prompt that resumes the session approves nothing."
    )
    stayed = "Credentials, environment variables, ignored files and running processes did not travel."
    return _note(opening, paths, [stayed])


def on_return(handoff: Handoff, paths: dict[str, str]) -> str:
    """Return what the agent is told when it is next used on the laptop."""
    opening = f"This session has come back from the workstation {handoff.workstation} to the user's laptop."
    facts = ["The user may have edited files meanwhile. Processes started on the workstation have ended."]
    if handoff.is_pull:
        opening = f"This session has moved from the workstation {handoff.workstation} to the user's laptop."
        facts = [
            "Its work has been combined with the user's own. Ignored files, other branches, stashes and running "
            "processes stayed on the workstation, out of your reach."
        ]
    return _note(opening, paths, facts + _withdrawn(handoff.back.fetched.question))
