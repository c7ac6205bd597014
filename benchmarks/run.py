"""Times whole processes beside their baselines, and prints the table of docs/performance.md.

    python benchmarks/run.py              the main jobs (5 GB of disk)
    python benchmarks/run.py --all        and the larger cases (35 GB of disk, 20 GB of memory)
    python benchmarks/run.py recipe       a recipe on 1.6 GB, beside cp
    python benchmarks/run.py gather       1 GB from ZeRO-3, where DeepSpeed can be imported
    python benchmarks/run.py merge        a rank-16 adapter into 1.5 GB, beside PEFT
    python benchmarks/run.py gpu          --device cuda beside the CPU, where there is a GPU

Needs Linux, for peak memory and for emptying the page cache of one file.
"""

import argparse
import compileall
import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
Command = list[str | Path]


def doctor(*arguments: str | Path) -> Command:
    return [Path(sys.executable).with_name("ckpt-doctor"), *arguments]


def baseline(*arguments: str | Path) -> Command:
    return [sys.executable, HERE / "baselines.py", *arguments]


def measure(command: Command) -> tuple[float, float]:
    """Return seconds, and the peak resident MiB of the process or its largest child."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    # A `fix` that exits 1 may have written nothing, and must not be timed.
    may_have_findings = command[0] == doctor()[0] and command[1] != "fix"
    if process.returncode not in ((0, 1) if may_have_findings else (0,)):
        raise SystemExit(f"{command} exited with {process.returncode}")
    return seconds, usage.ru_maxrss / 1024


class Bench:
    def __init__(self, folder: Path, repeats: int) -> None:
        self.folder, self.repeats = folder, repeats
        self.out = folder / "out.pt"

    @contextmanager
    def input(self, name: str, suffix: str = ".pt") -> Iterator[Path]:
        path = self.folder / f"{name}{suffix}"
        subprocess.run([sys.executable, HERE / "inputs.py", name, path], check=True)
        try:
            yield path
        finally:
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def compare(self, job: str, ours: Command, theirs: Command, cold: Path | None = None) -> None:
        """Run the two in turn, so that any drift hits both. The first round only warms up."""
        runs: tuple[list[tuple[float, float]], ...] = ([], [])
        for _ in range(self.repeats + 1):
            for results, command in zip(runs, (ours, theirs), strict=True):
                self.reset(cold)
                results.append(measure(command))
        self.reset(None)
        (own, own_peak), (other, other_peak) = (
            (
                statistics.median(seconds for seconds, _ in results[1:]),
                max(peak for _, peak in results),
            )
            for results in runs
        )
        cells = (
            job,
            f"{own:.2f} s",
            f"{own_peak:,.0f} MiB",
            f"{other:.2f} s",
            f"{other_peak:,.0f} MiB",
        )
        print(f"| {' | '.join(cells)} | {other / own:.2f} |", flush=True)

    def reset(self, cold: Path | None) -> None:
        for path in self.folder.glob("out.*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        os.sync()
        if cold is not None:
            with open(cold, "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def fix(self, path: Path, *options: str) -> Command:
        return doctor("fix", "--in", path, "--out", self.out, *options)

    def copy(self, path: Path) -> Command:
        return ["sh", "-c", 'cp "$0" "$1" && sync "$1"', path, self.out]


def main_jobs(bench: Bench) -> None:
    with bench.input("standard") as path:
        bench.compare("`inspect --fast`", doctor("inspect", path, "--fast"), baseline("list", path))
        bench.compare("`inspect`", doctor("inspect", path), baseline("scan", path))
        bench.compare("`fix`", bench.fix(path), baseline("fix", path, bench.out))
        bench.compare("`fix`, beside `cp` and sync", bench.fix(path), bench.copy(path))
    with bench.input("many") as path:
        ours = doctor("inspect", path, "--fast", "--format", "json")
        bench.compare(
            "`inspect --fast --format json`, 100,000 tensors", ours, baseline("list", path)
        )


def ram(bench: Bench) -> None:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        own = Bench(Path(folder), bench.repeats)
        with own.input("standard") as path:
            own.compare("`fix` on a RAM disk, beside `cp`", own.fix(path), own.copy(path))


def recipe(bench: Bench) -> None:
    with bench.input("unported") as path:
        ours = bench.fix(path, "--recipe", str(HERE / "port.toml"))
        bench.compare("`fix --recipe`, beside `cp` and sync", ours, bench.copy(path))


def gather(bench: Bench) -> None:
    if importlib.util.find_spec("deepspeed") is None:
        print("DeepSpeed is absent; docs/contributing.md says how to install it.", file=sys.stderr)
        return
    out = bench.out.with_suffix(".safetensors")
    with bench.input("zero", "") as path:
        bench.compare(
            "gather 1 GB from ZeRO-3 on two ranks, beside `zero_to_fp32`",
            doctor("fix", "--in", path, "--out", out),
            baseline("gather", path, out),
        )


def merge(bench: Bench) -> None:
    out = bench.out.with_suffix(".merged")
    with bench.input("adapted", "") as path:
        ours = doctor("fix", "--in", path / "adapter", "--base", path / "base", "--out", out)
        job = "merge a rank-16 adapter into 1.5 GB of bfloat16"
        bench.compare(f"{job}, beside PEFT", ours, baseline("merge", path, out))
        copy = ["sh", "-c", 'cp -r "$0" "$1" && sync "$1"/*', path / "base", out]
        bench.compare(f"{job}, beside `cp` and sync", ours, copy)


def variants(bench: Bench) -> None:
    with bench.input("standard") as path, bench.input("safetensors", ".safetensors") as other:
        out = bench.out.with_suffix(".safetensors")
        bench.compare(
            "convert to safetensors",
            doctor("fix", "--in", path, "--out", out),
            baseline("convert", path, out),
        )
        bench.compare(
            "`diff`, torch against safetensors",
            doctor("diff", path, other),
            baseline("diff", path, other),
        )
        bench.compare(
            "`inspect`, cold cache", doctor("inspect", path), baseline("scan", path), path
        )
        bench.compare(
            "`fix`, cold cache, beside `cp` and sync", bench.fix(path), bench.copy(path), path
        )
        bench.compare(
            "`inspect --fast`, safetensors, beside its library",
            doctor("inspect", other, "--fast"),
            baseline("list", other),
        )
        bench.compare(
            "`inspect`, safetensors, beside its library",
            doctor("inspect", other),
            baseline("scan", other),
        )
        ours = doctor("inspect", path, "--fast", "--model", f"{HERE / 'large_model.py'}:Llama70B")
        bench.compare(
            "`--model` of 70 billion parameters, beside building it", ours, baseline("build")
        )
    for protocol in (2, 4):
        with bench.input(f"array{protocol}") as path:
            job = f"`fix`, a NumPy array of 100 MB at protocol {protocol}, beside `cp` and sync"
            bench.compare(job, bench.fix(path, "--fail-on", "error"), bench.copy(path))
    with bench.input("folder", "") as path:
        bench.compare("`check`, 1,000 small files", doctor("check", path), baseline("scan", path))


def large(bench: Bench) -> None:
    with bench.input("giant") as path:
        bench.compare(
            "`fix`, one transposed tensor of 4.4 GB",
            bench.fix(path),
            baseline("fix", path, bench.out),
        )
    with bench.input("tenfold") as path:
        reading = ["sh", "-c", 'cat "$0" > /dev/null', path]
        bench.compare("`inspect`, 16 GB, beside `cat`", doctor("inspect", path), reading)
        bench.compare("`fix`, 16 GB, beside `cp` and sync", bench.fix(path), bench.copy(path))


def gpu(bench: Bench) -> None:
    probe = "import sys, torch; sys.exit(not torch.cuda.is_available())"
    if subprocess.run([sys.executable, "-c", probe], check=False).returncode:
        print("There is no GPU, so --device cuda was not measured.", file=sys.stderr)
        return
    with bench.input("standard") as path:
        for options in ((), ("--dtype", "float16")):
            job = f"`{' '.join(('fix', *options))} --device cuda`, beside the CPU"
            bench.compare(
                job, bench.fix(path, *options, "--device", "cuda"), bench.fix(path, *options)
            )


SUITES: dict[str, Callable[[Bench], None]] = {
    "main": main_jobs,
    "ram": ram,
    "recipe": recipe,
    "gather": gather,
    "merge": merge,
    "variants": variants,
    "large": large,
    "gpu": gpu,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suite", nargs="?", choices=SUITES, default="main")
    parser.add_argument("--all", action="store_true", help="run every suite")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--folder", help="where to put the inputs; default: the temporary folder")
    arguments = parser.parse_args()
    # pip compiles what it installs, torch included, but not an editable install.
    compileall.compile_dir(HERE.parent / "checkpoint_doctor", quiet=1)
    print("| Job | Time | Peak | Baseline | Its peak | Times faster |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        for name in SUITES if arguments.all else [arguments.suite]:
            SUITES[name](Bench(Path(folder), arguments.repeats))


if __name__ == "__main__":
    main()
