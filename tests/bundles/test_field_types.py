"""A config's values are of types that transformers takes."""

import dataclasses
import re

import pytest
import transformers

import checkpoint_doctor as doctor
from checkpoint_doctor.bundles.pretrained.field_types import NUMBERS, WHOLE_NUMBERS
from tests.support.judge import problems
from tests.support.pretrained import edit, llama


@pytest.mark.parametrize(
    ("fields", "loads"),
    [
        ({"vocab_size": "40"}, False),
        ({"hidden_size": 16.0}, False),
        ({"num_hidden_layers": None}, False),
        ({"intermediate_size": [24]}, False),
        ({"max_position_embeddings": "2048"}, False),
        ({"rms_norm_eps": "1e-6"}, False),
        ({"head_dim": None}, True),
        ({"eos_token_id": [1, 2], "model_size": "7B"}, True),
    ],
    ids=str,
)
def test_a_folder_passes_just_if_it_loads(fields, loads):
    llama().save_pretrained("m")
    edit("m/config.json", **fields)
    if loads:
        transformers.AutoModelForCausalLM.from_pretrained("m")
    else:
        with pytest.raises(Exception, match=next(iter(fields))):
            transformers.AutoModelForCausalLM.from_pretrained("m")
    assert problems(doctor.inspect("m")) == ([] if loads else ["unreadable-config"])


def test_no_architecture_takes_what_is_refused():
    refused = dict.fromkeys(WHOLE_NUMBERS, r"\b(str|float)\b") | dict.fromkeys(NUMBERS, r"\bstr\b")
    fields = [(c, f) for c in transformers.CONFIG_MAPPING.values() for f in dataclasses.fields(c)]
    assert refused.keys() <= {field.name for _, field in fields}
    for config, field in fields:
        if field.name in refused:
            declared = re.sub(r"dict\[.*?\]", "", str(field.type))
            assert not re.search(refused[field.name], declared), (config, field.name)
