"""Uses the command line on the fixtures, without torch. `windows.sh` runs this under wine."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"
PROGRAM = [sys.executable, "-m", "checkpoint_doctor"]
NAME = "mon modèle & (1).pt"


def run(status: int, *words: str) -> bytes:
    done = subprocess.run([*PROGRAM, *words], capture_output=True, input=b"", check=False)
    assert done.returncode == status, (words, done.stdout, done.stderr)
    print("ok", ascii(words), flush=True)
    return done.stdout


def through_cmd() -> None:
    last = run(1, "inspect", NAME).decode("cp1252").splitlines()[-1]
    line = last.partition("Next: ckpt-doctor")[2]
    program = subprocess.list2cmdline(PROGRAM)
    subprocess.run(program + line, shell=True, capture_output=True, input=b"", check=True)
    run(0, "diff", NAME, "fixed.pt", "--ignore-layout")


def to_a_store() -> None:
    import fsspec

    import checkpoint_doctor as doctor

    os.mkdir("shards/notes")
    Path("shards/notes/a.txt").write_text("kept")
    doctor.fix("shards", "memory://store/out", max_shard_size="1KB", to="torch")
    assert "/store/out/notes/a.txt" in fsspec.filesystem("memory").find("/store")
    print("ok a folder in a remote store", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.chdir(folder)
        shutil.copy(FIXTURES / "broken/permuted.pt", NAME)
        through_cmd()
        run(1, "inspect", "file:" + Path(NAME).absolute().as_uri().partition(":")[2], "--stats")
        for name in ("markdown", "github"):
            assert "modèle" in run(1, "check", ".", "--format", name).decode("utf-8")
        run(0, "fix", "--in", NAME, "--in-place", "--backup")
        run(0, "fix", "--in", NAME, "--out", "half.npz", "--dtype", "float16")
        healthy = str(FIXTURES / "healthy/transformer.pt")
        run(
            0, "fix", "--in", healthy, "--out", "shards", "--max-shard-size", "2KB", "--to", "torch"
        )
        run(0, "fix", "--in", "shards", "--in-place", "--dtype", "bfloat16")
        run(0, "manifest", "shards", "--hashes", "--out", "model.json")
        run(0, "check", "shards", "--model", "model.json")
        to_a_store()
        os.chdir(FIXTURES)


if __name__ == "__main__":
    main()
