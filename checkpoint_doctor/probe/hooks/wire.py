"""How a program and the doctor talk: one connection for each event, and only plain data.

The program sends an event. The doctor may ask questions, as `("ask", name, arguments)`, and ends
with `("done", reply)`. A new connection each time is safe across threads and forks.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping
from typing import Any

from ..plain_data import encode, read_message

ADDRESS, FIX = "CKPT_DOCTOR_RUN_ADDRESS", "CKPT_DOCTOR_RUN_FIX"

# The id of the process, its working folder, and one of the types in `events.py`.
Envelope = tuple[int, str, Mapping[str, object]]
Answers = Mapping[str, Callable[..., Any]]


def send(connection: Any, message: object) -> None:
    connection.send_bytes(encode(message))


def receive(connection: Any) -> Any:
    return read_message(io.BytesIO(connection.recv_bytes()))


def consult(address: str, event: Envelope, answers: Answers) -> Any:
    from multiprocessing.connection import Client

    with Client(address) as connection:
        send(connection, event)
        while (message := receive(connection))[0] == "ask":
            send(connection, answers[message[1]](*message[2]))
        return message[1]
