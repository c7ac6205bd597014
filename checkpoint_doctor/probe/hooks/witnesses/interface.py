"""How a witness reports. The doctor has a class of facts of the same kind, with the same fields."""

from __future__ import annotations

from typing import Literal, TypedDict

from ..events import Stack
from ..watch import Watch


class Testimony(TypedDict):
    kind: Literal["testimony"]
    facts: str
    fields: dict[str, object]
    path: str | None
    stack: Stack
    # Further lines that it is about, each as a stack.
    others: list[Stack]
    # A program may score its model before it makes an optimizer, so only the doctor can tell.
    unless_it_trains: bool


def testify(
    watch: Watch,
    facts: str,
    path: str | None,
    *stacks: Stack,
    unless_it_trains: bool = False,
    **fields: object,
) -> None:
    if watch.is_first((facts, path)):
        watch.send(
            Testimony(
                kind="testimony",
                facts=facts,
                fields=fields,
                path=path,
                stack=stacks[0],
                others=list(stacks[1:]),
                unless_it_trains=unless_it_trains,
            )
        )
