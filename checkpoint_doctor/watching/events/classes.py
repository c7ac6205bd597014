"""Finds where the classes are that a pickle could not import."""

import os
import re
from collections.abc import Collection, Iterator

from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.patching.nearby import files_near, text_of
from checkpoint_doctor.rules.interface import Diagnosis
from checkpoint_doctor.rules.program.pickled_class import not_importable
from checkpoint_doctor.watching.event import Event, is_installed, shown


def lacking_class(event: Event, named: Collection[str]) -> Diagnosis:
    """`named` are all the dotted names in the pickle."""
    lacking, folders = event["lacking"], [event["folder"], os.path.dirname(event["path"] or "")]
    module, name, package_at = lacking["module"], lacking["name"], lacking["package_at"]
    # Under `python -m`, the error calls the main module by its full name.
    if f"__main__.{name}" in named and f"{module}.{name}" not in named:
        module = "__main__"
    paths = [f"{module}.{name}"] if name else [p for p in named if p.startswith(f"{module}.")]
    wanted = list_text(f"`{path}`" for path in paths or [module])
    if package_at and module != "__main__" and is_installed(package_at):
        library = lacking["library"] or f"the installed {module.partition('.')[0]}"
        return not_importable(
            wanted,
            f"which {library} does not have: it was saved with another version of that library.",
            "Install the version that saved it.",
        )
    home, _, leaf = next(iter(paths), f"{module}.").rpartition(".")
    defining = _defining(leaf, folders)
    # The project may have been cloned beside this one.
    around = defining or _defining(leaf, [os.path.dirname(event["folder"])])
    for root in _roots(home, around) if module != "__main__" else ():
        hides = f" Your own {shown(package_at)} has that name, and hides it." if package_at else ""
        return not_importable(
            wanted,
            f"from {shown(root)}, and that folder is not on Python's path.{hides}",
            f"Run `import sys; sys.path.insert(0, {shown(root)!r})` before anything imports "
            f"`{module.partition('.')[0]}`{', and rename your own' * bool(hides)}.",
        )
    if defining:
        return _moved(wanted, home, leaf, defining, named, event["folder"])
    if module == "__main__":
        cause = "as the script that saved it defined it. Neither this one nor any nearby does."
        return not_importable(wanted, cause, "Copy its classes from that script into this one.")
    return not_importable(
        wanted,
        "which is neither installed nor in the folders nearby.",
        f"Install the package that has `{module}`, or put the project that saved the file on "
        "PYTHONPATH.",
    )


def _defining(name: str, folders: list[str]) -> list[str]:
    return [path for path in files_near(folders, (".py",)) if name and _defines(path, name)]


def _defines(path: str, name: str) -> bool:
    return re.search(rf"^(class|def) {re.escape(name)}\b", text_of(path), re.M) is not None


def _roots(module: str, paths: list[str]) -> Iterator[str]:
    """Yield each folder from which one of these files is imported under that name."""
    ending = os.sep + module.replace(".", os.sep)
    for path in paths:
        stem = path.removesuffix(f"{os.sep}__init__.py").removesuffix(".py")
        if stem.endswith(ending):
            yield stem.removesuffix(ending)


def _moved(
    wanted: str, home: str, leaf: str, paths: list[str], named: Collection[str], folder: str
) -> Diagnosis:
    path, where = paths[0], list_text(map(shown, paths))
    module = os.path.relpath(path, folder).removesuffix(".py").replace(os.sep, ".")
    module = module.removesuffix(".__init__")
    if home == "__main__":
        own = [name.rpartition(".")[2] for name in named if name.startswith("__main__.")]
        names = ", ".join(name for name in own if _defines(path, name)) or leaf
        cause = f"as the script that saved it defined it. This script does not, and {where} does."
        line = f"from {module} import {names}"
    else:
        cause = f"which has been moved or renamed since. `{leaf}` is in {where}."
        # Python imports each package above a module first.
        parents = [".".join(home.split(".")[:n]) for n in range(1, home.count(".") + 1)]
        line = f"import sys, {module}; sys.modules[{home!r}] = {module}" + "".join(
            f"; sys.modules.setdefault({parent!r}, {module})" for parent in parents
        )
    if not all(part.isidentifier() for part in module.split(".")):
        return not_importable(wanted, cause, f"Make that class importable as `{home}.{leaf}`.")
    return not_importable(wanted, cause, f"Before loading, run `{line}`.")
