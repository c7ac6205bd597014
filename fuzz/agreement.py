"""A damaged file that is called healthy must open in its own library.

python -m fuzz.agreement ROUNDS [FORMAT...] prints each mutation for which it does not.
"""

import contextlib
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from random import Random

from torch.distributed.checkpoint import CheckpointException

import checkpoint_doctor as doctor
from fuzz.loaders import LIBRARIES
from fuzz.mutate import mutated


def verdicts(name: str, rounds: int, folder: Path) -> Iterator[str | None]:
    """Yield, for each mutation that is called healthy, the library's error or None."""
    library = LIBRARIES[name]
    path = folder / library.name
    with warnings.catch_warnings(action="ignore"), contextlib.chdir(folder):
        library.save(path)
        library.load(path)
        assert doctor.inspect(path, isolated=True).ok
        (victim,) = folder.glob(library.victims)
        original = victim.read_bytes()
        for number in range(rounds):
            victim.write_bytes(mutated(original, Random(f"{name} {number}")))
            if doctor.inspect(path, isolated=True, jobs=1).ok:
                try:
                    library.load(path)
                except (Exception, CheckpointException) as error:
                    change = _change(original, victim.read_bytes())
                    yield f"round {number}, {change}: {str(error).strip()[-200:]!r}"
                else:
                    yield None


def _change(old: bytes, new: bytes) -> str:
    at = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(old))
    around = slice(max(0, at - 12), at + 6)
    return f"byte {at}, {old[around]!r} -> {new[around]!r}"


if __name__ == "__main__":
    failed = False
    for chosen in sys.argv[2:] or LIBRARIES:
        with tempfile.TemporaryDirectory() as scratch:
            found = list(verdicts(chosen, int(sys.argv[1]), Path(scratch)))
        refusals = list(filter(None, found))
        failed = failed or bool(refusals)
        print(f"{chosen}: {len(found)} called healthy, {len(refusals)} of them refused")
        print(*(f"  {refusal}\n" for refusal in refusals), sep="", end="", flush=True)
    sys.exit(failed)
