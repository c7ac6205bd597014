"""Makes edits with LibCST, which keeps a file's comments, line ends and encoding."""

from collections.abc import Iterable
from typing import Any

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from checkpoint_doctor.patching.edits import EXTENDED, OLD, RECEIVER, Edit

_NEEDS_NO_BRACKETS = (cst.Call, cst.Name, cst.Attribute, cst.Subscript, cst.BaseString, cst.Integer)


def rewrite(data: bytes, edits: Iterable[Edit]) -> bytes | None:
    """Return None unless every edit can be made."""
    editor = _Editor(list(dict.fromkeys(edits)))
    try:
        module = MetadataWrapper(cst.parse_module(data)).visit(editor)
        return None if editor.waiting else module.bytes
    except (cst.ParserSyntaxError, cst.CSTValidationError, RecursionError, UnicodeError):
        return None


class _Editor(cst.CSTTransformer):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, edits: list[Edit]) -> None:
        self.waiting = edits

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        is_statement = isinstance(original_node, cst.BaseStatement)
        if not (is_statement or isinstance(original_node, cst.BaseExpression)):
            return updated_node
        here = [
            edit
            for edit in self.waiting
            if edit.is_statement == is_statement and self._is_at(edit, original_node)
        ]
        self.waiting = [edit for edit in self.waiting if edit not in here]
        if not is_statement:
            for edit in here:
                updated_node = _expression(edit.template, updated_node)
            return updated_node
        nodes = [updated_node]
        for edit in here:
            nodes = _statements(edit.template, nodes)
        return cst.FlattenSentinel(nodes) if here else updated_node

    def _is_at(self, edit: Edit, node: Any) -> bool:
        parts = [node]
        # To `ast`, the brackets are part of a tuple or a generator.
        if isinstance(node, cst.Tuple | cst.GeneratorExp) and node.lpar:
            parts = [node.lpar[-1], node.rpar[0]]
        ranges: list[Any] = [self.get_metadata(PositionProvider, part) for part in parts]
        start = ranges[0].start.line, ranges[0].start.column
        end = ranges[-1].end.line, ranges[-1].end.column
        if isinstance(node, cst.SimpleStatementLine):
            # It may be several, as `a; b` is.
            return start <= edit.span[0] and edit.span[1] <= end
        return edit.span[0] == start and (edit.is_statement or edit.span[1] == end)


class _Splice(cst.CSTTransformer):
    def __init__(self, old: Any) -> None:
        self.old = old

    def leave_Name(self, original_node: Any, updated_node: Any) -> Any:
        if updated_node.value == RECEIVER:
            return self.old.func.value
        return self.old if updated_node.value == OLD else updated_node

    def leave_Call(self, original_node: Any, updated_node: Any) -> Any:
        if getattr(original_node.func, "value", None) != EXTENDED:
            return updated_node
        *others, last = self.old.args or [None]
        if last is None:
            return self.old.with_changes(args=updated_node.args)
        # A comma or a comment that ends the arguments still does.
        ending = {"comma": last.comma, "whitespace_after_arg": last.whitespace_after_arg}
        last = last.with_changes(
            comma=cst.MaybeSentinel.DEFAULT, whitespace_after_arg=cst.SimpleWhitespace("")
        )
        added = updated_node.args[0].with_changes(**ending)
        return self.old.with_changes(args=[*others, last, added])


def _expression(template: str, node: Any) -> Any:
    is_an_argument = f"({OLD})" in template and not isinstance(node, cst.Tuple)
    if not (node.lpar or is_an_argument or isinstance(node, _NEEDS_NO_BRACKETS)):
        node = node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    new: Any = cst.parse_expression(template).visit(_Splice(node))
    # Brackets may be all that lets the expression span several lines.
    keeps_brackets = node.lpar and OLD not in template and EXTENDED not in template
    return new.with_changes(lpar=node.lpar, rpar=node.rpar) if keeps_brackets else new


def _statements(template: str, old: list[Any]) -> list[Any]:
    code = cst.Module([]).code_for_node
    parsed = cst.parse_module(template + "\n").body
    return [new for line in parsed for new in (old if code(line).strip() == OLD else [line])]
