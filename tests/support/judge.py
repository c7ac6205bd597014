"""Real torch as the judge, and short ways to ask about a report."""

import torch


def bits(tensor):
    """Return the bytes of a tensor's values in row-major order, so that NaN equals itself."""
    plain = tensor.detach().resolve_conj().resolve_neg()
    if not plain.numel():
        return b""
    dense = torch.empty(plain.numel(), dtype=plain.dtype)
    if plain.itemsize == 1:
        plain, dense = plain.view(torch.uint8), dense.view(torch.uint8)
    dense.view(plain.shape).copy_(plain)
    return dense.view(torch.uint8).numpy().tobytes()


def assert_same(expected, found):
    """Compare nested containers: their classes, order, and values bit for bit."""
    assert type(found) is type(expected)
    if isinstance(expected, torch.Tensor):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert found.requires_grad == expected.requires_grad
        assert bits(found) == bits(expected)
    elif isinstance(expected, dict):
        assert list(found) == list(expected)
        assert getattr(found, "_metadata", None) == getattr(expected, "_metadata", None)
        for key in expected:
            assert_same(expected[key], found[key])
    elif isinstance(expected, list | tuple):
        for pair in zip(expected, found, strict=True):
            assert_same(*pair)
    else:
        assert found == expected


def assert_same_tensors(expected, found):
    """Compare flat mappings, whatever their class and order."""
    assert sorted(found) == sorted(expected)
    for key in expected:
        assert_same(expected[key].detach(), found[key].detach())


def tensors_in(value, path=""):
    """Yield every tensor in nested containers, with the key that a report gives it."""
    if isinstance(value, torch.Tensor):
        yield path, value
    elif isinstance(value, dict | list | tuple):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from tensors_in(item, f"{path}/{name}" if path else str(name))


def tied(first, second):
    return first.data_ptr() == second.data_ptr() and first.stride() == second.stride()


def load_fails(model, state):
    try:
        model.load_state_dict(state)
    except RuntimeError:
        return True
    return False


def problems(report):
    """Return the rules of the findings that are more than an info."""
    return [finding.rule for finding in report.findings if finding.severity != "info"]


def finding(report, rule):
    """Return the rule's one finding."""
    (found,) = (finding for finding in report.findings if finding.rule == rule)
    return found


def notes(report):
    return " ".join(note for file in report.files for note in file.notes)
