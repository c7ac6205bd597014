"""Counting the layers of each stack."""

from torch import nn

from checkpoint_doctor.matching.depth import layer_counts


def test_a_stack_is_as_long_as_its_container():
    blocks = nn.ModuleList(nn.Sequential(nn.ReLU(), nn.Linear(2, 2)) for _ in range(12))
    model = nn.ModuleDict({"blocks": blocks, "rnn": nn.GRU(2, 2, 3), "fc1": nn.Linear(2, 2)})

    counts = layer_counts(model.state_dict())

    inner = {f"blocks.{number}": len(block) for number, block in enumerate(blocks)}
    assert counts == {"blocks": len(blocks), **inner, "rnn": model.rnn.num_layers}
    assert next(iter(counts)) == "blocks"


def test_numbered_attributes_count_only_on_request():
    names = ["conv0.weight", "conv1.weight"]

    assert layer_counts(names) == {}
    assert layer_counts(names, any_number=True) == {"conv": 2}
