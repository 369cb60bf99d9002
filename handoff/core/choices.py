"""Letting the user choose where several things fit. Only a command in a terminal has anyone to ask."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
# Given a question and the labels, it returns the label that was chosen, or None.
Picker = Callable[[str, list[str]], str | None]

_pickers: list[Picker] = []
# One command may look the same thing up several times.
_answers: dict[tuple[str, ...], str | None] = {}


def ask_with(picker: Picker) -> None:
    """Have this process put its choices to the user from now on."""
    _pickers.append(picker)


def offer(question: str, by_label: dict[str, T]) -> T | None:
    """Return what the user chooses. Return None if they choose nothing, or cannot be asked."""
    key = (question, *by_label)
    if _pickers and key not in _answers:
        _answers[key] = _pickers[-1](question, list(by_label))
    label = _answers.get(key)
    return None if label is None else by_label[label]
