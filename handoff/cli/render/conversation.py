"""What a session has said, asked and done, in words."""

from __future__ import annotations

import time

from rich.text import Text

from handoff.cli.render import terminal
from handoff.cli.render.terminal import cell, paragraph
from handoff.core.conversation import LogEntry, LogKind, Question
from handoff.core.records import Summary
from handoff.core.text import as_lines, counted, some

_HEADINGS = {
    LogKind.PROMPT: ("you", "bold cyan"),
    LogKind.ANSWER: ("agent", "bold"),
    LogKind.ERROR: ("error", "bold red"),
    LogKind.NOTE: ("note", "bold yellow"),
}
_LAST_COMMITS = 10


def block(text: str, indent: int, style: str = "") -> list[Text]:
    """Return a session's text whole, with its own lines. The indent keeps it from passing for ours."""
    whole = Text(as_lines(text.strip()).replace("\r", ""), style)
    lines = whole.wrap(terminal.console(), terminal.console().width - 1 - indent, overflow="fold")
    for line in lines:
        line.pad_left(indent)
        line.rstrip()
    return list(lines)


def entry(said: LogEntry) -> list[Text]:
    """Return one entry of the log. A tool call takes one line, and one that failed the end of its output too."""
    clock = (time.strftime("%H:%M ", time.localtime(said.time)), "dim")
    if said.failed:
        width = terminal.console().width
        output = [Text.assemble(" " * 8, cell(line, "dim", width - 9)) for line in said.output.splitlines()]
        return [Text.assemble(clock, ("✗ failed ", "red"), cell(said.text, "", width - 16)), *output]
    if said.kind not in _HEADINGS:
        return [Text.assemble(clock, cell(said.text, "dim", terminal.console().width - 7))]
    return [Text.assemble(clock, _HEADINGS[said.kind]), *block(said.text, 2)]


def question(id: str, asked: Question, indent: int) -> list[Text]:
    """Return an open question, and the command that answers it."""
    return [*block(asked.text, indent, "yellow"), Text(f"  handoff answer {id} yes|no --question {asked.id}")]


def summary(done: Summary, workstation: str) -> list[Text]:
    """Return a session's last commits, its changed files and its last words."""
    work = f"{counted(len(done.commits), 'commit')}, {counted(len(done.files), 'file')} changed"
    shown = paragraph(f"On {workstation}: {work}.")
    if len(done.commits) > _LAST_COMMITS:
        shown.append(Text("  …"))
    width = terminal.console().width - 3
    shown += [Text.assemble("  ", cell(commit, width=width)) for commit in done.commits[-_LAST_COMMITS:]]
    shown += paragraph(some(done.files, 10), "  ") if done.files else []
    return shown + ([Text("Its last words:"), *block(done.said, 2)] if done.said else [])
