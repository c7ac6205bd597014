"""Runs a source file one statement at a time, as far as a model needs it."""

from __future__ import annotations

import ast
import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import Any
from unittest import mock

import torch

from ..failures import NeedsPackage, brief
from .slicing import Statement, is_script, needed_by, statements_of


class _TrainingStarted(BaseException):
    pass


class SourceScript:
    def __init__(
        self, tree: ast.Module, path: str, wanted: set[str], is_own_module: Callable[[str], bool]
    ) -> None:
        self._docstring, self._name = ast.get_docstring(tree, False), os.path.basename(path)
        self._statements = statements_of(tree, path)
        self._wanted, self._is_own_module = wanted, is_own_module
        self._skipped: list[Statement] = []
        self.failures: list[tuple[Statement, BaseException]] = []

    @cached_property
    def _needed(self) -> set[Statement]:
        return needed_by(self._wanted, self._statements, self._is_own_module)

    @property
    def trains(self) -> bool:
        return any(statement.effects.trains for statement in self._statements)

    def run(self, names: dict[str, Any]) -> None:
        is_sliced = is_script(self._statements)
        # A name that no statement binds may come from a loop over `globals()`.
        is_traceable = self._wanted <= set().union(*(s.binds for s in self._statements))
        for statement in self._statements:
            may_matter = statement.only_defines or not (is_traceable or statement.effects.trains)
            if not is_sliced or may_matter or statement in self._needed:
                self._execute(statement, names, is_sliced)
            else:
                self._skipped.append(statement)
        names["__doc__"] = self._docstring

    def _execute(self, statement: Statement, names: dict[str, Any], is_sliced: bool) -> None:
        rebinds = not statement.binds.isdisjoint(names)
        try:
            with ExitStack() as stack:
                if is_sliced and (statement.effects.trains or rebinds or not statement.binds):
                    stop = mock.Mock(side_effect=_TrainingStarted)
                    stack.enter_context(mock.patch.object(torch.Tensor, "backward", stop))
                exec(statement.code, names)
        except _TrainingStarted:
            self._skipped.append(statement)
        except (Exception, SystemExit, NeedsPackage) as error:
            if self._is_fatal(statement, error, rebinds):
                raise (self.cause_of(error) or error) from None
            self.failures.append((statement, self.cause_of(error) or error))

    def _is_fatal(self, statement: Statement, error: BaseException, rebinds: bool) -> bool:
        """Using an unbound name raises, but a name that keeps its old value gives a wrong model."""
        if "*" in statement.binds:
            return True
        if statement not in self._needed or statement.effects.trains:
            return False
        # The statement may succeed when the model is built again on the CPU.
        if "meta" in str(error).lower():
            return True
        read = set(self._wanted).union(*(s.reads for s in self._needed if s is not statement))
        stale = statement.effects.stores | (statement.binds if rebinds else set())
        return not statement.only_defines and not read.isdisjoint(stale)

    def cause_of(self, error: BaseException) -> BaseException | None:
        """Return the earlier failure that left unbound the name which this error misses."""
        name = (
            str(error).split("'")[1] if isinstance(error, NameError) and "'" in str(error) else ""
        )
        return self.failure_binding(name)

    def failure_binding(self, name: str) -> BaseException | None:
        return next((error for s, error in self.failures if name in s.binds), None)

    def notes(self) -> list[str]:
        notes = []
        if self._skipped:
            count = len(self._skipped)
            notes.append(
                f"{self._name} is a script, and only what the model needs was run: {count} of its "
                f"top-level statements, from line {self._skipped[0].node.lineno} on, "
                f"{'was' if count == 1 else 'were'} left out."
            )
        if self.failures:
            statement, error = self.failures[0]
            others = f", as did {len(self.failures) - 1} more" if len(self.failures) > 1 else ""
            cause = (
                error.package + " is not installed"
                if isinstance(error, NeedsPackage)
                else (f"{type(error).__name__}: {brief(error, 120)}")
            )
            notes.append(
                f"The statement at {self._name}:{statement.node.lineno} failed ({cause}){others}. "
                "The model was built without that."
            )
        return notes
