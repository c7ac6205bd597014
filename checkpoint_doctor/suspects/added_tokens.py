"""Embeddings that training has grown for added tokens, and that the program builds as they were."""

import ast
from collections.abc import Iterator

from checkpoint_doctor.patching.edits import OLD, replace
from checkpoint_doctor.project.syntax import called
from checkpoint_doctor.suspects.interface import Basis, Evidence, Proposal, Suspect
from checkpoint_doctor.suspects.witnessed import statements
from checkpoint_doctor.trials.changes import Patch


def _loaded_model(call: ast.Call) -> ast.expr | None:
    if called(call) in ("from_pretrained", "set_peft_model_state_dict", "load_model"):
        return call.args[0] if call.args else None
    is_a_method = called(call) in ("load_state_dict", "load_adapter")
    return call.func.value if is_a_method and isinstance(call.func, ast.Attribute) else None


def propose(evidence: Evidence) -> Iterator[Proposal]:
    """The size is the tokenizer's. The file's would fit with another vocabulary too."""
    for _, finding in evidence.alarms("shape-mismatch", "adapter-base"):
        for source, statement in statements(finding.locations[:1]):
            calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
            models = [ast.unparse(model) for model in filter(None, map(_loaded_model, calls))]
            tokenizers = {
                target: value.lineno
                for pairs in source.assignments.values()
                for target, value in pairs
                if isinstance(value, ast.Call) and "Tokenizer" in ast.unparse(value.func)
            }
            for tokenizer, line in tokenizers.items() if models else ():
                code = f"{models[0]}.resize_token_embeddings(len({tokenizer}))"
                patch = Patch((replace(source, statement, f"{code}\n{OLD}"),), f"add {code}")
                yield Proposal((patch,), Basis.PROJECT, f"{source.path}:{line}")


SUSPECT = Suspect("added tokens", propose)
