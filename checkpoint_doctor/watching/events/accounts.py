"""The accounts of a model's weights, which go into the ledger."""

import os
from contextlib import suppress

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.files.locate import locate_existing
from checkpoint_doctor.probe.hooks.events import Account, Ran, Stepped
from checkpoint_doctor.watching.event import Event
from checkpoint_doctor.watching.events.loads import examiner_for, note_misfit
from checkpoint_doctor.watching.journal import Journal
from checkpoint_doctor.watching.ledger import LoadAttempt, matches_in
from checkpoint_doctor.watching.live import WatchedModel, model_index


def account(journal: Journal, event: Event[Account]) -> None:
    facts, ledger = event.data, journal.ledger
    ledger.enter(facts, event.process)
    tokens = {w["name"]: token for token, w in facts["weights"].items() if w["origin"] == "initial"}
    known = {token for attempt in ledger.attempts for token in attempt.matches}
    if (
        known.issuperset(tokens.values())
        or not facts["model"]
        or not os.path.exists(facts["path"] or "")
    ):
        return
    # No loader has objected, so it is the file that shows what these weights were to have.
    model = WatchedModel(event.ask, model_index(event, facts["model"]), {})
    with suppress(DoctorError), locate_existing(event.path or "") as place:
        checkpoint = open_checkpoint(place)
        journal.formats[place.label] = checkpoint.format
        fit = examiner_for(journal, event, model).subject(checkpoint, None, None).fit
        if fit is not None:
            note_misfit(journal, event, fit, facts["built"])
            ledger.attempts.append(
                LoadAttempt(event.path, event.site, matches_in(fit, tokens, False))
            )


def ran(journal: Journal, event: Event[Ran]) -> None:
    journal.ledger.ran(event.data)


def stepped(journal: Journal, event: Event[Stepped]) -> None:
    journal.ledger.close(event.process)
