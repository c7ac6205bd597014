"""Turns a formula for each tensor of a new model into one round of steps."""

from collections.abc import Iterator, Mapping

from checkpoint_doctor.core.steps import Step, Term, compute, rename, terms_in


def keys_read(term: Term) -> list[str]:
    return [inner for inner in terms_in(term) if isinstance(inner, str)]


def port_steps(formulas: Mapping[str, Term]) -> Iterator[Step]:
    """Targets that read the same key share a step, so that each key is taken once."""
    for group in _groups(formulas):
        first = formulas[group[0]]
        if len(group) > 1 or not isinstance(first, str):
            yield compute({target: formulas[target] for target in group})
        elif first != group[0]:
            yield rename(first, group[0])


def _groups(formulas: Mapping[str, Term]) -> list[list[str]]:
    leaders: dict[str, str] = {}
    readers: dict[str, str] = {}

    def leader(target: str) -> str:
        while target in leaders:
            target = leaders[target]
        return target

    for target, term in formulas.items():
        for key in keys_read(term):
            own, earlier = leader(target), leader(readers.setdefault(key, target))
            if own != earlier:
                leaders[own] = earlier
    groups: dict[str, list[str]] = {}
    for target in formulas:
        groups.setdefault(leader(target), []).append(target)
    return list(groups.values())
