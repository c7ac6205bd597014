"""How the usual ways to load weights differ, as far as a verdict depends on it."""

from dataclasses import dataclass

from checkpoint_doctor.core.findings import Severity


@dataclass(frozen=True, slots=True, kw_only=True)
class Loader:
    """One way to load weights into a model."""

    name: str
    # It raises on a key that the model lacks.
    strict: bool
    # It copies into the model's tensors, so their layout and their ties stay.
    copies: bool
    # It handles an absent tied key, a base model's prefix and old names by itself.
    adapts_names: bool
    # What happens to the keys concerned, as whole sentences.
    on_missing: str
    on_unexpected: str
    on_renamed: str
    # Endings of keys that files may leave out, with the reason.
    optional: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        return self.name

    @property
    def unexpected_severity(self) -> Severity:
        return Severity.ERROR if self.strict else Severity.INFO

    def why_optional(self, name: str) -> str | None:
        return next((reason for ending, reason in self.optional if name.endswith(ending)), None)


LOAD_STATE_DICT = Loader(
    name="load_state_dict",
    strict=True,
    copies=True,
    adapts_names=False,
    on_missing='load_state_dict fails with "Missing key(s) in state_dict".',
    on_unexpected='load_state_dict fails with "Unexpected key(s) in state_dict".',
    on_renamed='load_state_dict fails with "Missing key(s)" and "Unexpected key(s)"; with '
    "strict=False it silently loads none of them.",
)
FROM_PRETRAINED = Loader(
    name="from_pretrained",
    strict=False,
    copies=False,
    adapts_names=True,
    on_missing="from_pretrained leaves them at random values.",
    on_unexpected="from_pretrained skips them.",
    on_renamed="from_pretrained skips them, and leaves the model's at random values.",
    # Speech models make this vector for SpecAugment, and many are published without it.
    optional=(
        (
            "masked_spec_embed",
            "from_pretrained gives this random values, which only training uses.",
        ),
    ),
)
