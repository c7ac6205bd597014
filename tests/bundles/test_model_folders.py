"""A transformers folder against its own config and tokenizer, judged by from_pretrained."""

import json
import os

import gguf
import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from transformers.core_model_loading import revert_weight_conversion

import checkpoint_doctor as doctor
from checkpoint_doctor.bundles.pretrained.families import FAMILY_OF
from tests.support.files import read, write
from tests.support.judge import finding, notes, problems
from tests.support.pretrained import edit, llama, logits, reloaded, save_tokenizer, settings

# No two are equal, so a field that is taken for another shows.
SIZES = {
    "hidden_size d_model n_embd dim": 48,
    "intermediate_size d_ff ffn_dim hidden_dim encoder_ffn_dim": 56,
    "decoder_ffn_dim": 72,
    "word_embed_proj_dim": 40,
    "num_attention_heads num_heads n_head n_heads": 4,
    "encoder_attention_heads decoder_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim d_kv": 16,
    "max_position_embeddings n_positions": 88,
    "type_vocab_size": 3,
    "num_local_experts num_experts": 9,
}


@pytest.mark.parametrize("model_type", FAMILY_OF)
def test_each_known_architecture_has_the_shapes_that_we_expect(model_type):
    family, kind = FAMILY_OF[model_type], transformers.CONFIG_MAPPING[model_type]
    fields = kind().to_dict()
    sizes = {
        name: size for names, size in SIZES.items() for name in names.split() if name in fields
    }
    config = kind(**sizes, **{family.depth: 2})
    has_head = "lm_head.weight" in family.shapes
    auto = transformers.AutoModelForCausalLM if has_head else transformers.AutoModel
    with torch.device("meta"):
        model = auto.from_config(config)
    # Untying the head is safe only where no block is tied along with it.
    assert len(model.all_tied_weights_keys) <= 1 or config.is_encoder_decoder
    saved = revert_weight_conversion(model, dict(model.state_dict()))
    config.save_pretrained("m")
    torch.save(
        {name: torch.ones(1).expand(t.shape) for name, t in saved.items()}, "m/pytorch_model.bin"
    )

    def found():
        return problems(doctor.inspect("m", fast=True, select="config-mismatch"))

    assert found() == []
    healthy = read("m/config.json")
    width = next(name for name in ("hidden_size", "d_model", "n_embd", "dim") if name in sizes)
    for field in (width, family.depth):
        edit("m/config.json", **{field: 96})
        assert found() == ["config-mismatch"]
        write("m/config.json", healthy)


@pytest.mark.parametrize(
    ("field", "value", "repair"),
    [
        ("intermediate_size", 40, "safe"),
        ("vocab_size", 41, "safe"),
        ("hidden_size", 32, "safe"),
        ("num_key_value_heads", 4, "unsafe"),
        ("head_dim", 8, "unsafe"),
        ("num_hidden_layers", 3, "unsafe"),
        ("num_hidden_layers", 1, "unsafe"),
    ],
)
@pytest.mark.parametrize("shard_size", ["1GB", "4KB"])
def test_a_wrong_field_is_named_and_mended(field, value, repair, shard_size):
    model = llama()
    model.save_pretrained("m", max_shard_size=shard_size)
    healthy = settings("m/config.json")
    edit("m/config.json", **{field: value})
    found = finding(doctor.check("."), "config-mismatch")
    assert (field, value) in [
        size[:2] for size in getattr(found.facts, "sizes", None) or [found.facts.depth]
    ]
    assert found.repair == repair
    assert problems(doctor.fix("m", dry_run=True, unsafe=True)) == []
    assert problems(doctor.fix("m", "out", unsafe=repair == "unsafe")) == []
    assert settings("out/config.json") == healthy
    assert torch.equal(logits(reloaded("out")), logits(model))
    assert settings("m/config.json")[field] == value


def test_heads_are_compared_without_a_head_dim():
    llama().save_pretrained("m")
    edit("m/config.json", head_dim=None)
    assert problems(doctor.inspect("m")) == []
    edit("m/config.json", num_key_value_heads=4)
    with pytest.raises(RuntimeError):
        reloaded("m")
    assert finding(doctor.inspect("m"), "config-mismatch").repair is None


def test_labels_against_the_classifier():
    kind = transformers.LlamaForSequenceClassification
    llama(kind, num_labels=5).save_pretrained("m")
    assert problems(doctor.inspect("m")) == []
    edit("m/config.json", id2label=None, label2id=None)
    assert finding(doctor.inspect("m"), "config-mismatch").facts.sizes == (("id2label", 2, 5),)
    doctor.fix("m", in_place=True)
    assert reloaded("m", kind).config.num_labels == 5


def test_an_unknown_architecture_is_said_to_be_unexamined():
    llama().save_pretrained("m")
    edit("m/config.json", intermediate_size=99, auto_map={"AutoModel": "own.Model"})
    report = doctor.inspect("m")
    assert problems(report) == []
    assert "were not compared" in notes(report)


def test_a_tie_that_the_weights_contradict():
    model = llama()
    model.save_pretrained("m")
    edit("m/config.json", tie_word_embeddings=True)
    assert problems(doctor.inspect("m")) == ["config-tie"]
    before = os.stat("m/model.safetensors").st_ino
    assert problems(doctor.fix("m", in_place=True)) == []
    assert settings("m/config.json")["tie_word_embeddings"] is False
    assert os.stat("m/model.safetensors").st_ino == before


def test_an_untied_config_without_a_head():
    model = llama(tie_word_embeddings=True)
    model.save_pretrained("m")
    assert problems(doctor.inspect("m")) == []
    edit("m/config.json", tie_word_embeddings=False)
    assert problems(doctor.fix("m", "same")) == ["config-tie"]
    doctor.fix("m", "out", unsafe=True)
    assert torch.equal(logits(reloaded("out")), logits(model))


@pytest.mark.parametrize("unigram", [False, True])
@pytest.mark.parametrize(("words", "added"), [(30, []), (39, ["<é>"]), (40, ["<é>"]), (43, [])])
def test_tokens_against_rows(words, added, unigram):
    llama().save_pretrained("m")
    count = len(save_tokenizer("m", words, added, unigram))
    report = doctor.inspect("m")
    assert problems(report) == ["tokenizer-mismatch"] * (count > 40)
    if count > 40:
        assert (report.findings[0].facts.tokens, report.findings[0].facts.beyond) == (
            count,
            tuple(added),
        )


def test_a_placeholder_for_images_needs_no_row():
    llama().save_pretrained("m")
    save_tokenizer("m", 40, ["<image_soft_token>"])
    assert problems(doctor.inspect("m")) == []


@pytest.mark.parametrize("count", [1199, 1200, 1201])
def test_the_vocabulary_of_a_gguf(count):
    writer = gguf.GGUFWriter("m.gguf", "llama")
    writer.add_token_list([f"w{number}" for number in range(count)])
    writer.add_tensor("token_embd.weight", np.ones((1200, 4), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert problems(doctor.inspect("m.gguf")) == ["tokenizer-mismatch"] * (count != 1200)


@pytest.mark.parametrize(("shard_size", "stripped"), [("1GB", 1), ("4KB", 1), ("4KB", 99)])
@pytest.mark.parametrize("metadata", [None, {"format": "torch"}])
def test_the_format_tag(shard_size, stripped, metadata):
    llama().save_pretrained("m", max_shard_size=shard_size)
    names = sorted(name for name in os.listdir("m") if name.endswith(".safetensors"))
    for name in names[:stripped]:
        write(
            f"m/{name}", safetensors.torch.save(safetensors.torch.load(read(f"m/{name}")), metadata)
        )
    assert problems(doctor.inspect("m")) == ["format-tag"]
    assert problems(doctor.fix("m", "out")) == []
    for name in names:
        assert safetensors.safe_open(f"out/{name}", "pt").metadata() == {"format": "pt"}


def test_the_config_follows_a_cast_and_a_replaced_one_is_kept():
    llama().save_pretrained("m")
    llama(vocab_size=30).save_pretrained("out")
    old = read("out/config.json")
    report = doctor.fix("m", "out", dtype="bfloat16", force=True, save_recipe="cast.toml")
    assert reloaded("out").dtype is torch.bfloat16
    assert read("out/config.json.bak") == old
    assert "does not follow" not in notes(report)
    doctor.fix("m", "again", recipe="cast.toml")
    assert read("again/config.json") == read("out/config.json")


def test_a_single_file_as_output_has_no_config_to_mend():
    llama().save_pretrained("m")
    edit("m/config.json", vocab_size=41)
    assert not doctor.fix("m", "out.safetensors").files[0].repairs


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["config.json", "tokenizer.json"])
def test_another_encoding_is_mended(encoding, name):
    llama().save_pretrained("m")
    save_tokenizer("m", 40)
    write(f"m/{name}", read(f"m/{name}").decode().encode(encoding))
    assert problems(doctor.inspect("m")) == ["unreadable-config"]
    assert problems(doctor.fix("m", "out")) == []
    assert reloaded("out").config.vocab_size == len(
        transformers.AutoTokenizer.from_pretrained("out")
    )


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json"])
def test_a_file_that_is_cut_short(name):
    llama().save_pretrained("m")
    save_tokenizer("m", 40)
    write(f"m/{name}", read(f"m/{name}")[:-40])
    assert finding(doctor.inspect("m"), "unreadable-config").facts.file == name


def test_no_value_in_a_config_crashes():
    llama().save_pretrained("m")
    healthy = settings("m/config.json")
    odd = st.sampled_from([None, 0, -1, 7, 10**30, 1.5, True, "x", [], [1], {}, {"model_type": []}])
    names = st.sampled_from([*healthy, "text_config", "id2label", "layer_types"])

    @given(st.dictionaries(names, odd, max_size=3))
    def run(fields):
        write("m/config.json", json.dumps(healthy | fields))
        assert doctor.fix("m", dry_run=True, unsafe=True, dtype="float16").files[0].repairs

    run()


@pytest.mark.parametrize(
    ("stated", "tokens", "repair"),
    [(32, 32, "unsafe"), (48, 48, None), (32, 40, "safe"), (32, 36, "safe"), (48, 36, "unsafe")],
)
def test_the_tokenizer_has_a_say_in_vocab_size(stated, tokens, repair):
    llama(vocab_size=40).save_pretrained("m")
    save_tokenizer("m", tokens)
    edit("m/config.json", vocab_size=stated)
    assert finding(doctor.inspect("m"), "config-mismatch").repair == repair


def test_a_width_that_changes_the_size_of_heads_is_a_guess():
    llama().save_pretrained("m")
    edit("m/config.json", head_dim=None, hidden_size=32)
    assert finding(doctor.inspect("m"), "config-mismatch").repair == "unsafe"


def test_a_head_is_not_untied_where_the_field_may_tie_blocks_too():
    llama().save_pretrained("m")
    edit("m/config.json", tie_word_embeddings=True, model_type="zamba2")
    assert finding(doctor.inspect("m"), "config-tie").repair is None
