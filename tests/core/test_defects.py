"""A defect's sentence is filled in only when it is shown, so a slip in a rare one would hide."""

import ast
import pickle
from string import Formatter

from checkpoint_doctor.core.defects import malformed
from tests.support import ROOT

# The functions that make a defect, and where each takes its template.
TEMPLATE_POSITIONS = {
    **dict.fromkeys(("malformed", "cut_short", "over_limit", "not_one_save"), 0),
    **dict.fromkeys(("damage", "report", "_report", "_refuse", "_report_rebuildable"), 1),
}


def templates_and_calls():
    for folder in ("bundles", "files", "formats", "pickles"):
        for path in (ROOT / "checkpoint_doctor" / folder).rglob("*.py"):
            nodes = [n for n in ast.walk(ast.parse(path.read_bytes())) if hasattr(n, "lineno")]
            assigned = {}
            for node in sorted(nodes, key=lambda node: node.lineno):
                if isinstance(node, ast.Assign):
                    assigned[ast.unparse(node.targets[0])] = node.value
                elif isinstance(node, ast.Call):
                    at = TEMPLATE_POSITIONS.get(ast.unparse(node.func).rpartition(".")[2])
                    if at is not None and all(keyword.arg for keyword in node.keywords):
                        yield assigned.get(ast.unparse(node.args[at]), node.args[at]), node


def test_every_template_is_constant_and_gets_its_values():
    found = list(templates_and_calls())
    assert len(found) > 100
    for template, call in found:
        for node in ast.walk(template):
            if isinstance(node, ast.FormattedValue):
                assert ast.unparse(node.value).isupper(), ast.unparse(call)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                fields = {name for _, name, _, _ in Formatter().parse(node.value) if name}
                assert fields <= {keyword.arg for keyword in call.keywords}, ast.unparse(call)


def test_text_from_a_file_is_never_read_as_a_template():
    error = malformed("{name} {names} {shape}", name="{0.x}", names=["{a}", 2], shape=(3,))
    assert str(error) == "{0.x} {a} and 2 [3]"
    assert pickle.loads(pickle.dumps(error)).defect == error.defect
