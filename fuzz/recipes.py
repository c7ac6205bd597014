"""Fuzzes recipes with atheris: python -m fuzz.recipes FOLDER [libFuzzer's options]."""

import re
import shutil
import sys
import tempfile
from pathlib import Path
from random import Random

import checkpoint_doctor as doctor

SEED = Path(__file__).resolve().parents[1] / "tests/project/stored_v1/recipe.toml"
# A few changed digits can ask for a tensor that takes seconds to write.
_LARGEST_OUTPUT_BYTES = 1 << 20
_TOKEN = re.compile(r"\w+|\W")
_ODD_WORDS = ["", "-1", "0", "1e999", "nan", "9" * 18, "true", "[]", "{j}", "{name}", "/", "epoch"]


def make_input(path: Path) -> dict:
    """Write a checkpoint that the seed applies to."""
    import torch

    shapes = {"qk": (4, 3), "a": (2,), "b": (3,), "norm": (3,), "mask": (2, 2)}
    state = {f"h.{n}.{name}": torch.randn(shape) for n in (0, 1) for name, shape in shapes.items()}
    state["embed"] = torch.randn(5, 3)
    torch.save({"model": state, "epoch": 3}, path)
    return state


def miswritten(text: str, dice: Random) -> bytes:
    """Change whole words, which gets past the TOML parser more often than changing bytes does."""
    tokens = _TOKEN.findall(text)
    words = [at for at, token in enumerate(tokens) if token[0].isalnum()]
    for at in dice.sample(words, dice.choice([1, 1, 2, 3])):
        tokens[at] = dice.choice([tokens[dice.choice(words)], dice.choice(_ODD_WORDS)])
    return "".join(tokens).encode()


def exercise_recipe(data: bytes, checkpoint: Path) -> bool:
    """Any recipe is applied, or refused by its name. Return whether it was applied."""
    recipe = checkpoint.with_name("fuzzed.toml")
    recipe.write_bytes(data)
    try:
        (planned,) = doctor.fix(checkpoint, dry_run=True, recipe=recipe, isolated=True).files
        if planned.size_bytes <= _LARGEST_OUTPUT_BYTES:
            out = checkpoint.with_name("output")
            doctor.fix(checkpoint, out, recipe=recipe, force=True, isolated=True)
            shutil.rmtree(out, ignore_errors=True)
    except doctor.DoctorError as error:
        if "a bug in ckpt-doctor" in str(error):
            raise
        return False
    return True


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["checkpoint_doctor"]):
        import checkpoint_doctor.repair.recipes.read
        import checkpoint_doctor.repair.recipes.replay
    Path(sys.argv[1]).mkdir(exist_ok=True)
    shutil.copy(SEED, sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        make_input(target := Path(scratch, "input.pt"))
        atheris.Setup(sys.argv, lambda data: exercise_recipe(data, target))
        atheris.Fuzz()
