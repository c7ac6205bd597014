"""The process inside the sandbox. It runs one trial after another, and watches each as `run` does.

It must be inside, since the files that it examines exist only there.
"""

import os
import pickle
import sys
import traceback
from dataclasses import dataclass
from typing import Any

from checkpoint_doctor.trials.sandbox import Namespaces, PlainCopy, Sandbox


@dataclass(frozen=True, slots=True, kw_only=True)
class Site:
    folder: str
    scratch: str
    # Paths in the command, to which the program may write.
    named: tuple[str, ...]
    network: bool
    is_isolated: bool


class Status(str):
    """What the host is doing. It is not yet the reply."""


def main() -> None:
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def reply(message: object) -> None:
        pickle.dump(message, replies)
        replies.flush()

    site: Any = pickle.load(requests)
    sandbox: Sandbox
    try:
        # Only a process with one thread may leave its namespaces, so NumPy is imported afterwards.
        if site.is_isolated:
            from checkpoint_doctor.trials.kernel import die_with_parent

            die_with_parent()
            sandbox = Namespaces(site.folder, site.scratch, site.named, network=site.network)
            if not site.network:
                # The hub's client would retry each file for half a minute before it uses its cache.
                os.environ["HF_HUB_OFFLINE"] = "1"
        else:
            sandbox = PlainCopy(site.folder, site.scratch)
    except OSError as error:
        return reply(error)
    from checkpoint_doctor.trials.watched_run import Runs

    runs = Runs(sandbox, site.folder, lambda text: reply(Status(text)))
    reply(None)
    try:
        while True:
            work, arguments = pickle.load(requests)
            try:
                reply(work(runs, *arguments))
            except Exception as error:
                error.add_note(traceback.format_exc())
                reply(error)
    except (EOFError, KeyboardInterrupt):
        runs.close()
