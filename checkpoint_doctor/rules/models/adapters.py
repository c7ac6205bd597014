"""Lets a rule look at a subject as an adapter, without slowing down all other subjects."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from checkpoint_doctor.rules.interface import Check, Diagnosis, Subject

if TYPE_CHECKING:
    from checkpoint_doctor.bundles.adapters.contents import Adapter


def on_adapters(examine: Callable[[Subject, "Adapter"], Iterable[Diagnosis]]) -> Check:
    def check(subject: Subject) -> Iterator[Diagnosis]:
        if subject.checkpoint.bundle is None:
            return
        from checkpoint_doctor.bundles.adapters.config import ConfigError
        from checkpoint_doctor.bundles.adapters.contents import adapter_in

        adapter = adapter_in(subject.checkpoint)
        # What damage took away is that damage's finding.
        if adapter is not None and not any(d.remedy for d in subject.checkpoint.defects):
            try:
                yield from examine(subject, adapter)
            except ConfigError:
                # `adapter-config` reports it.
                return

    return check
