"""Objects that were pickled whole, and whose classes are gone or have changed."""

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Rule, checked_elsewhere

_OR_EXTRACT = (
    "`ckpt-doctor fix --extract` writes the weights as a state dict, which needs no class."
)


class NotImportable(Facts):
    """The pickle needs these `names`, and the program could not import the first."""

    rules = ("pickled-class",)
    names: tuple[str, ...]
    # What the program imports as their package: a library with its version, or a path.
    package: str | None

    def words(self, reader: Reader) -> Words:
        looked = f" Python looked in {self.package}." if self.package else ""
        return Words(
            f"The file's pickled objects need {list_text(f'`{name}`' for name in self.names)}, "
            f"which the program cannot import.{looked}",
            f"Make that importable before the load. {_OR_EXTRACT}",
        )


class LayerLacks(Facts):
    """An unpickled `layer` lacks an `attribute` that its class's constructor sets."""

    rules = ("pickled-class",)
    layer: str
    attribute: str
    # That of the constructor's parameter of the same name, as code.
    default: str | None
    library: str | None

    def words(self, reader: Reader) -> Words:
        where = f" in {self.library}" if self.library else ""
        default = f" Its default is {self.default}." if self.default else ""
        return Words(
            f"An unpickled {self.layer} has no `{self.attribute}`. Its constructor{where} sets "
            f"that, and unpickling does not run it.{default}",
            f"Set it on each {self.layer} after the load. {_OR_EXTRACT}",
        )


RULE = Rule(
    "pickled-class",
    checked_elsewhere,
    summary="A pickled object's class cannot be imported, or has changed",
)
