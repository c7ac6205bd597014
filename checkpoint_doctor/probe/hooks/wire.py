"""How a program and the doctor talk: one connection for each event, and only plain data.

The program sends an event. The doctor may ask questions, as `("ask", name, arguments)`, and ends
with `("done", reply)`. A new connection each time is safe across threads and forks.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Mapping
from typing import Any

ADDRESS, FIX = "CKPT_DOCTOR_RUN_ADDRESS", "CKPT_DOCTOR_RUN_FIX"
_PROTOCOL = 4

Event = dict[str, Any]
Answers = Mapping[str, Callable[..., Any]]


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"a message holds a {module}.{name}")


def send(connection: Any, message: object) -> None:
    connection.send_bytes(pickle.dumps(message, _PROTOCOL))


def receive(connection: Any) -> Any:
    return _PlainData(io.BytesIO(connection.recv_bytes())).load()


def consult(address: str, event: Event, answers: Answers) -> Any:
    from multiprocessing.connection import Client

    with Client(address) as connection:
        send(connection, event)
        while (message := receive(connection))[0] == "ask":
            send(connection, answers[message[1]](*message[2]))
        return message[1]
