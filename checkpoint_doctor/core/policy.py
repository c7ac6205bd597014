"""What a team allows, and which findings it wants reported."""

from dataclasses import dataclass, field, replace

from checkpoint_doctor.core.findings import Finding
from checkpoint_doctor.core.keys import matches


@dataclass(frozen=True, slots=True)
class Policy:
    """None means no restriction."""

    formats: frozenset[str] | None = None
    dtypes: frozenset[str] | None = None
    largest_bytes: int | None = None
    # Beyond those that a default `torch.load` accepts.
    globals: tuple[str, ...] | None = None


@dataclass(frozen=True, slots=True)
class Selection:
    """The rules and keys that are reported. An empty `select` means every rule."""

    select: frozenset[str] = frozenset()
    ignore: frozenset[str] = frozenset()
    # Key patterns by rule.
    ignored_keys: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def wants(self, rule: str) -> bool:
        return rule not in self.ignore and (not self.select or rule in self.select)

    def ignores_key(self, rule: str, key: str) -> bool:
        return matches(self.ignored_keys.get(rule, ()), key, key.rpartition("/")[2])

    def narrow(self, finding: Finding) -> Finding | None:
        """Return the finding without its ignored keys, or None if nothing of it is left."""
        if not self.wants(finding.rule):
            return None
        if finding.rule not in self.ignored_keys or not finding.keys:
            return finding
        keys = tuple(key for key in finding.keys if not self.ignores_key(finding.rule, key))
        return replace(finding, keys=keys) if keys else None
