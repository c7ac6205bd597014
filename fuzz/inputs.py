"""Fuzzes what `--input` takes with atheris: python -m fuzz.inputs FOLDER [libFuzzer's options]."""

import sys
from contextlib import suppress
from pathlib import Path

from checkpoint_doctor import DoctorError

SEEDS = (
    "float32[1,3,224,224]",
    "ids = int64[2, 7] < 50",
    "mask=torch.bool[2,7]",
    "half[]",
    "fuzz/inputs.py:example",
    "x=package.module:Class.example",
    "README.md",
)


def exercise_input(data: bytes) -> bool:
    """Any text is parsed, or refused by the option's name. Nothing that it names is run."""
    from checkpoint_doctor.model.inputs import RandomInput, parse_input

    try:
        # As Python decodes a command line.
        source = parse_input(data.decode(errors="surrogateescape")).source
    except DoctorError as error:
        assert str(error).startswith("--input")
        return False
    if isinstance(source, RandomInput):
        assert all(0 < number < 1 << 63 for number in (*source.shape, source.below or 1))
    return True


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["checkpoint_doctor"]):
        import checkpoint_doctor.model.inputs  # noqa: F401
    with suppress(FileExistsError):
        Path(sys.argv[1]).mkdir()
        for number, seed in enumerate(SEEDS):
            Path(sys.argv[1], str(number)).write_text(seed)
    atheris.Setup(sys.argv, exercise_input)
    atheris.Fuzz()
