"""Brings the generated parts of the docs up to date: python scripts/make_docs.py.

Those are docs/rules.md, the README's picture, and the output in every `console` block.
"""

import contextlib
import importlib
import inspect
import io
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from checkpoint_doctor.cli.main import run
from checkpoint_doctor.core.facts import Facts
from checkpoint_doctor.report.rule_pages import rule_markdown
from checkpoint_doctor.rules.registry import GROUPS

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PICTURE = ROOT / "docs/inspect.svg"
_PICTURED = "ckpt-doctor inspect stale_kernel.pt --model models.py:Cnn"
_SECONDS = re.compile(r" in \d+ s\.")
_CONSOLE_BLOCK = re.compile(r"(?<=```console\n).*?(?=```\n)", re.S)
_INTRODUCTION = """\
# Rules

<!-- Made from the rules' own files by scripts/make_docs.py. Edit those, not this. -->

`ckpt-doctor explain RULE` shows the same pages in a terminal.

| Severity | Meaning |
|---|---|
| error | Loading fails, or gives wrong values. |
| warning | An ordinary next step fails, or space is wasted. |
| info | Worth knowing, and harmless. |

A finding's side says who must change: the `file`, the `model`, or the `pair` when each is fine
alone. A safe repair keeps every value that the model uses. An unsafe one guesses or loses
something, and needs `fix --unsafe`.

Under **Facts** is what a rule measures: each `kind` that a finding's `facts` can have in the JSON
report, with its fields.
"""


@contextlib.contextmanager
def among_fixtures() -> Iterator[None]:
    """Work in a folder that has the fixtures side by side, as the examples assume."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(ROOT / "fixtures/broken", folder, dirs_exist_ok=True)
        shutil.copytree(ROOT / "fixtures/healthy", "weights")
        for name in ("models.py", "predict.py"):
            shutil.copy(ROOT / "fixtures" / name, folder)
        yield


def transcript(command: str, *, colour: bool = False) -> str:
    settings = {"COLUMNS": "80", "NO_COLOR": "" if colour else "1", "FORCE_COLOR": "1"}
    settings["PATH"] = os.pathsep.join((os.path.dirname(sys.executable), os.environ["PATH"]))
    words, output = shlex.split(command)[1:], io.StringIO()
    # `run` reports on stderr. The program's own traceback passes by, and is not shown.
    redirect = contextlib.redirect_stderr if words[0] == "run" else contextlib.redirect_stdout
    with mock.patch.dict(os.environ, settings), redirect(output):
        status = run(words)
    if status > 1:
        raise SystemExit(f"This example could not be run: {command}")
    return f"$ {command}\n{output.getvalue().lstrip()}"


def with_fresh_output(page: str) -> str:
    def rerun(block: re.Match[str]) -> str:
        fresh = "\n".join(map(transcript, re.findall(r"^\$ (.*)", block[0], re.M)))
        # How long a search takes depends on the machine.
        return block[0] if _SECONDS.sub("", fresh) == _SECONDS.sub("", block[0]) else fresh

    with among_fixtures():
        return _CONSOLE_BLOCK.sub(rerun, page)


def picture() -> str:
    with among_fixtures():
        shown = Text.from_ansi(transcript(_PICTURED, colour=True).rstrip())
    console = Console(record=True, width=88, file=io.StringIO())
    console.print(shown)
    svg = console.export_svg(title="", theme=MONOKAI, unique_id="terminal")
    # Left in, these would make every reader fetch a font.
    return re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.S).replace("Fira Code, ", "")


def kinds_of_facts() -> list[type[Facts]]:
    """Return every class of the package that a finding's facts can have."""
    for path in sorted((ROOT / "checkpoint_doctor").glob("*/**/[!_]*.py")):
        parts = path.relative_to(ROOT).with_suffix("").parts
        if parts[1] != "probe":
            importlib.import_module(".".join(parts))
    found = Facts.__subclasses__()
    for kind in found:
        found += kind.__subclasses__()
    own = {kind for kind in found if kind.__module__.startswith("checkpoint_doctor.")}
    # A class that only shares its fields with others names no rule.
    own = {kind for kind in own if kind.rules or not kind.__subclasses__()}
    return sorted(own, key=lambda kind: kind.kind())


def _facts_markdown(kind: type[Facts]) -> str:
    types = {
        name: re.sub(r"(\w+\.)+(?=\w)", "", inspect.formatannotation(annotation)).replace("'", "")
        for base in reversed(kind.__mro__)
        for name, annotation in inspect.get_annotations(base).items()
    }
    fields = ", ".join(f"`{name}: {types[name]}`" for name in kind.fields())
    summary = inspect.cleandoc(kind.__doc__ or "").partition("\n")[0]
    return f"- `{kind.kind()}`: {summary} {fields}".rstrip()


def rules_markdown() -> str:
    kinds = kinds_of_facts()
    lines = [_INTRODUCTION, "| Group | Rules |", "|---|---|"]
    lines += [
        f"| {title} | {', '.join(f'[{r.name}](#{r.name})' for r in rules)} |"
        for title, rules in GROUPS.items()
    ]
    for title, rules in GROUPS.items():
        lines.append(f"\n## {title}")
        for rule in rules:
            lines.append(f"\n### {rule.name}\n\n{rule_markdown(rule)}")
            if reported := [kind for kind in kinds if rule.name in kind.rules]:
                lines += ["\n**Facts.**\n", *map(_facts_markdown, reported)]
    return "\n".join(lines) + "\n"


def fresh_text(page: Path) -> str:
    if page.name == "rules.md":
        return rules_markdown()
    return with_fresh_output(page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(fresh_text(path), encoding="utf-8")
    PICTURE.write_text(picture(), encoding="utf-8")
