"""The worker process: builds the user's model and answers questions about it."""

import os
import pickle
import signal
import sys
import traceback
from typing import Any

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.text import shorten
from checkpoint_doctor.model.protocol import Build, Failure


def serve() -> None:
    # Ctrl-C reaches the whole process group; the parent decides, and ends us.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # The model's prints, from Python or from C, go to stderr; its input() finds nothing.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    built: Any = None
    while True:
        try:
            request = pickle.load(requests)
        except EOFError:
            return
        try:
            if isinstance(request, Build):
                built = _build(request)
                reply = built.describe()
            else:
                reply = built.answer(request)
        except BaseException as error:
            reply = _failure(error)
        sys.stdout.flush()
        pickle.dump(reply, replies)
        replies.flush()


def _build(request: Build) -> Any:
    try:
        from checkpoint_doctor.model.torch_side.built import Built
    except ImportError as error:
        raise DoctorError(
            f"building a model needs torch, which cannot be imported ({error}). Install it, or "
            "give a manifest, which needs neither torch nor the model's code."
        ) from error
    return Built(request.spec, request.placement)


def _failure(error: BaseException) -> Failure:
    details = "".join(traceback.format_exception(error))
    if isinstance(error, DoctorError):
        return Failure(str(error), details, worth_retrying=False)
    frames = traceback.extract_tb(error.__traceback__)
    foreign = ("site-packages", "checkpoint_doctor", "<frozen")
    own = [frame for frame in frames if not any(part in frame.filename for part in foreign)]
    where = f" at {os.path.basename(own[-1].filename)}:{own[-1].lineno}" if own else ""
    if isinstance(error, SystemExit):
        message = (
            f"the code called exit({error.code!r}){where} while it was imported or built. Put what "
            'runs as a script under `if __name__ == "__main__":`.'
        )
        return Failure(message, details, worth_retrying=False)
    text = shorten(" ".join(str(error).split()), 400).rstrip(".")
    step = "Give its arguments with --model-args." if "argument" in text else "--debug shows where."
    message = f"the model would not build: {type(error).__name__}{where}: {text}. {step}"
    hopeless = isinstance(error, ImportError | SyntaxError | NameError | KeyboardInterrupt)
    return Failure(message, details, worth_retrying=not hopeless)
