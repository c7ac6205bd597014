"""Merges seeded adapters into a tiny model of every architecture, with PEFT's outputs as judge.

    python scripts/sweep_merges.py [--log FILE] [MODEL_TYPE ...]

Each model type is built as the first of the Auto classes below that has it. The status is 1 if a
merge is wrong. With --log, a run that was stopped goes on where it was.
"""

import argparse
import copy
import gc
import json
import os
import re
import resource
import signal
import sys
import tempfile
import warnings
from collections import Counter
from contextlib import chdir, suppress
from inspect import signature
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

os.environ["HF_HUB_OFFLINE"] = "1"

import peft
import torch
import transformers
from torch import nn
from transformers.models.auto import modeling_auto
from transformers.pytorch_utils import Conv1D

import checkpoint_doctor as doctor
from checkpoint_doctor.model import adaptable
from checkpoint_doctor.model.worker import RequestError
from checkpoint_doctor.probe.failures import failure_of
from checkpoint_doctor.probe.requests.registry import handler_for
from checkpoint_doctor.probe.running.inputs import tensors_in

ON_WORDS = ("embeddings", "tied", "tied-saved", "grown")
KINDS = ("plain", "all-linear", "dora", "saved", *ON_WORDS)
FIRST = ("SEQ_TO_SEQ_CAUSAL_LM", "SPEECH_SEQ_2_SEQ", "IMAGE_TEXT_TO_TEXT", "MASKED_LM", "CAUSAL_LM")
MOST_BYTES, MOST_SECONDS, MOST_PARAMETERS = 12 << 30, 30, 12_000_000
# Of the largest output. An adapter that moves it by less than `LEAST_EFFECT` proves nothing.
TOLERANCE, LEAST_EFFECT = 1e-3, 1e-2
WORDS = 96
SIZES = {
    32: "hidden_size d_model n_embd embed_dim dim emb_dim embedding_size embedding_dim "
    "word_embed_proj_dim projection_dim hidden_dim encoder_hidden_size out_hidden_size "
    "pooler_hidden_size mamba_d_ssm lru_width d_embed output_hidden_size",
    48: "intermediate_size ffn_dim d_ff n_inner encoder_ffn_dim decoder_ffn_dim ffn_hidden_size "
    "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size d_inner dff "
    "intermediate_size_mlp expert_ffn_hidden_size mlp_dim",
    16: "head_dim d_kv kv_channels v_head_dim kv_lora_rank q_lora_rank d_head global_head_dim "
    "linear_key_head_dim linear_value_head_dim hidden_size_per_layer_input mamba_d_state",
    8: "qk_rope_head_dim qk_nope_head_dim rotary_dim",
    4: "num_experts num_local_experts n_routed_experts moe_num_experts",
    2: "num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers depth "
    "num_decoder_layers num_encoder_layers num_attention_heads num_heads n_head n_heads "
    "num_key_value_heads encoder_attention_heads decoder_attention_heads num_experts_per_tok "
    "linear_num_key_heads linear_num_value_heads mamba_n_heads moe_topk",
    1: "n_group topk_group first_k_dense_replace n_groups mamba_n_groups",
    WORDS: "vocab_size vocab_size_per_layer_input decoder_vocab_size src_vocab_size "
    "tgt_vocab_size entity_vocab_size",
}
SMALL = {field: size for size, fields in SIZES.items() for field in fields.split()}
BY_STAGE = {"hidden_sizes": 32, "embed_dims": 32, "depths": 1, "num_heads": 2}
BY_STAGE["num_attention_heads"] = 2
# Some default configs leave these out.
NEEDED = ("num_key_value_heads", "num_experts_per_tok", "n_routed_experts")
# Other fields may depend on the depth, the heads or the widths, so each is spared in turn.
SPARED = ("^$", "layers?$|^depth", "heads?$|head_dim", r"^(?!.*(layers?|depths?|vocab_size)$)", "")


class OutOfTime(BaseException):
    """Not an Exception, which the libraries might catch."""


class InProcessWorker:
    """Starting a process for each merge would take hours."""

    def __init__(self, spec):
        self.label = spec.label

    def ask(self, kind, /, **fields):
        try:
            return handler_for(kind)(SimpleNamespace(), **fields)
        except Exception as error:
            raise RequestError(self.label, failure_of(error)) from error

    def close(self):
        pass


def architectures():
    tables = [f"MODEL_FOR_{task}_MAPPING_NAMES" for task in FIRST]
    tables += ["MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES", "MODEL_MAPPING_NAMES"]
    tables += [name for name in vars(modeling_auto) if name.endswith("_MAPPING_NAMES")]
    found = {}
    for table in tables:
        for model_type, names in getattr(modeling_auto, table).items():
            if table.startswith("MODEL_"):
                found.setdefault(model_type, names if isinstance(names, str) else names[0])
    return found


def shrunk(settings, spared):
    """Make the fields small, except those whose names match `spared`."""
    depth = None if re.search(spared, "num_hidden_layers") else settings.get("num_hidden_layers")
    return {
        name: _shrunk_field(str(name), value, depth, spared)
        for name, value in settings.items()
        if not (name == "head_dim" and "qk_rope_head_dim" in settings)
    }


def _shrunk_field(name, value, depth, spared):
    if isinstance(value, dict):
        return shrunk(value, spared)
    if re.search(spared, name):
        return value
    if type(value) is int:
        is_token = name.endswith(("token_id", "token_index", "_idx"))
        return min(value, SMALL.get(name, WORDS - 1 if is_token else value))
    if isinstance(value, (list, tuple)) and name in BY_STAGE:
        return [min(size, BY_STAGE[name]) if type(size) is int else size for size in value]
    if isinstance(value, (list, tuple)) and len(value) == depth and "layer" in name:
        return [value[0], next((other for other in value if other != value[0]), value[0])]
    return SMALL[name] if value is None and name in NEEDED else value


def inputs_for(model):
    """Yield inputs that it may take, the fullest first."""
    config, takes = model.config, signature(model.forward).parameters
    vision = getattr(config, "vision_config", None) or config
    side = getattr(vision, "image_size", None) or 64
    side = (side, side) if isinstance(side, int) else tuple(side)[-2:]
    channels = getattr(vision, "num_channels", 3)
    bins, frames = getattr(config, "num_mel_bins", 80), getattr(config, "max_source_positions", 32)
    ids = torch.randint(3, 60, (2, 8))
    offered = {
        "input_ids": ids,
        "attention_mask": torch.ones_like(ids),
        "decoder_input_ids": ids.flip(1),
        "pixel_values": torch.randn(2, channels, *side),
        "input_values": torch.randn(2, 2000),
        "input_features": torch.randn(2, bins, 2 * frames),
    }
    full = {name: value for name, value in offered.items() if name in takes}
    yield full
    yield {name: value for name, value in full.items() if name.endswith(("_ids", "_mask"))}
    yield {n: v for n, v in full.items() if n in (model.main_input_name, "decoder_input_ids")}


def outputs(model, inputs):
    torch.manual_seed(0)
    with torch.no_grad():
        found = [t for t in tensors_in(model.eval()(**inputs)) if t.is_floating_point()]
    return [tensor.nan_to_num(torch.nan, 0, 0) for tensor in found if tensor.numel() > 1][:3]


def distance(found, wanted):
    if [t.shape for t in found] != [t.shape for t in wanted]:
        return float("inf")
    pairs = zip(found, wanted, strict=True)
    shares = [(a - b).abs().max() / b.abs().max().clamp(min=1e-9) for a, b in pairs]
    return float(torch.stack(shares).nan_to_num(torch.inf).max())


def saved_base(model_type, name):
    """Return the model as from_pretrained gives it, and an input."""
    kind, usual = getattr(transformers, name), transformers.CONFIG_MAPPING[model_type]()
    problems = []
    for spared in SPARED:
        try:
            model, inputs = running(kind, type(usual).from_dict(shrunk(usual.to_dict(), spared)))
        # It needs a package or an input that no other size would supply.
        except (ImportError, TypeError):
            raise
        except Exception as error:
            problems.append(repr(error))
        else:
            model.save_pretrained("base")
            again, info = kind.from_pretrained(
                "base", dtype=torch.float32, output_loading_info=True
            )
            if info["missing_keys"]:
                raise ValueError("transformers does not load what it has saved")
            return again, inputs
    raise ValueError(problems[0])


def running(kind, config):
    with torch.device("meta"):
        size = sum(p.numel() for p in kind(copy.deepcopy(config)).parameters())
    if size > MOST_PARAMETERS:
        raise ValueError(f"it still has {size} parameters")
    torch.manual_seed(0)
    model = kind(config).float()
    for parameter in model.parameters():
        if parameter.is_floating_point():
            inputs = parameter[0].numel() if parameter.dim() > 1 and len(parameter) else 25
            parameter.data += torch.randn_like(parameter) * 0.5 * inputs**-0.5
    *fuller, least = inputs_for(model)
    for inputs in fuller:
        with suppress(Exception):
            outputs(model, inputs)
            return model, inputs
    outputs(model, least)
    return model, least


def has_words(model):
    with suppress(NotImplementedError, AttributeError):
        return isinstance(model.get_input_embeddings(), nn.Embedding)
    return False


def layers_called(model, inputs):
    called = set()
    with nn.modules.module.register_module_forward_hook(lambda layer, *_: called.add(layer)):
        found = outputs(model, inputs)
    return found, {name for name, layer in model.named_modules() if layer in called}


def options_for(kind, model, called):
    names = {module: name for name, module in model.named_modules()}
    linear = [name for module, name in names.items() if isinstance(module, (nn.Linear, Conv1D))]
    inner = [name for name in linear if any(word.isdecimal() for word in name.split("."))]
    reached = [name for name in inner or linear if name in called]
    # PEFT refuses Mamba's `out_proj`.
    reached = [name for name in reached if not name.endswith("mixer.out_proj")]
    first = list(dict.fromkeys(reached[:2] + reached[-1:]))
    if kind in ("plain", "all-linear", "dora"):
        targets = first if kind == "plain" else "all-linear"
        return {"target_modules": targets, "use_dora": kind == "dora"}
    if kind == "saved":
        # The last layer, and the smallest in the first block: a norm, or a router.
        holders = [n for m, n in names.items() if ".0." in n and not any(m.children())]
        holders = [n for n in holders if n not in first and model.get_submodule(n)._parameters]
        routers = [name for name in holders if name.endswith(("gate", "router"))]
        saved = {linear[-1], *routers[:1], *holders[-1:]} - {first[0]}
        return {"target_modules": first[:1], "modules_to_save": sorted(saved)}
    table = model.get_input_embeddings()
    if kind == "tied-saved":
        saved = {"modules_to_save": [names[table]], "ensure_weight_tying": True}
        return {"target_modules": first, **saved}
    targets = first if kind == "grown" else [*first, names[table]]
    return {"target_modules": targets, "ensure_weight_tying": kind == "tied"}


def fresh(base, kind):
    model = copy.deepcopy(base)
    if kind == "grown":
        torch.manual_seed(1)
        rows = model.get_input_embeddings().num_embeddings + 4
        model.resize_token_embeddings(rows, mean_resizing=False)
    return model


def saved_adapter(base, kind, inputs, before):
    """Return what the PeftModel computes."""
    model = fresh(base, kind)
    untuned, called = layers_called(model, inputs) if kind == "grown" else before
    torch.manual_seed(2)
    tuned = peft.get_peft_model(model, peft.LoraConfig(r=2, **options_for(kind, model, called)))
    for parameter in tuned.parameters():
        if parameter.requires_grad:
            parameter.data += torch.randn_like(parameter) * 0.1
    tuned.save_pretrained(kind, save_embedding_layers=kind == "grown" or "auto")
    wanted = outputs(tuned, inputs)
    if not LEAST_EFFECT < distance(untuned, wanted) < float("inf"):
        raise ValueError("the adapter has no effect on this input, or the output is NaN")
    return wanted


def magnifies_rounding(base, inputs):
    """A deep model with random weights can be chaotic, and then its outputs judge nothing."""
    nudged = copy.deepcopy(base)
    for parameter in nudged.parameters():
        parameter.data *= 1 + 1e-7 * torch.randn_like(parameter)
    return distance(outputs(nudged, inputs), outputs(base, inputs)) >= TOLERANCE


def outcome_of(base, kind, inputs, before):
    try:
        wanted = saved_adapter(base, kind, inputs, before)
    except Exception as error:
        return "unbuildable", repr(error)
    merged = f"{kind}-merged"
    try:
        report = doctor.fix(kind, merged, base="base", jobs=1)
    except doctor.DoctorError as error:
        return "refused", str(error)
    except Exception as error:
        return "wrong", repr(error)
    if not os.path.exists(merged):
        return "refused", " ".join(finding.message for finding in report.findings)
    try:
        model = type(base).from_pretrained(merged, dtype=torch.float32)
        found = outputs(model, inputs)
    except Exception as error:
        return "wrong", repr(error)
    if distance(found, wanted) >= TOLERANCE:
        if magnifies_rounding(base, inputs):
            return "unbuildable", "the last bit of the base's weights decides its outputs"
        # PEFT may have saved something else than it ran. The adapter is what it loads again.
        try:
            wanted = outputs(peft.PeftModel.from_pretrained(fresh(base, kind), kind), inputs)
        except Exception as error:
            return "unbuildable", f"PEFT cannot load its own adapter: {error!r}"
    gap = distance(found, wanted)
    return "right" if gap < TOLERANCE else "wrong", f"{gap:.2g}"


def sweep(model_type, name, kinds=KINDS):
    """Return an outcome and its reason for each kind of adapter."""
    results = dict.fromkeys(kinds, ("unbuildable", "out of time"))
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        mock.patch.object(adaptable, "Worker", InProcessWorker),
        mock.patch.object(peft.PeftModel, "create_or_update_model_card"),
        suppress(OutOfTime),
    ):
        try:
            base, inputs = saved_base(model_type, name)
            before = layers_called(base, inputs)
        except Exception as error:
            return dict.fromkeys(kinds, ("unbuildable", repr(error)))
        if not has_words(base):
            results = {kind: found for kind, found in results.items() if kind not in ON_WORDS}
        for kind in results:
            results[kind] = outcome_of(base, kind, inputs, before)
    return results


def _out_of_time(*_):
    raise OutOfTime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_types", nargs="*")
    parser.add_argument("--log", type=Path, default=Path(os.devnull))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    # Processor time, so that the counts do not depend on what else is running.
    signal.signal(signal.SIGPROF, _out_of_time)
    known = architectures()
    with arguments.log.open("a+") as log:
        log.seek(0)
        done = dict(map(json.loads, log))
        for model_type in arguments.model_types or [name for name in known if name not in done]:
            signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
            results = sweep(model_type, known[model_type])
            signal.setitimer(signal.ITIMER_PROF, 0)
            # Otherwise each collection walks every module that has been imported so far.
            gc.collect()
            gc.freeze()
            done[model_type] = {kind: (what, why[:300]) for kind, (what, why) in results.items()}
            print(json.dumps([model_type, done[model_type]]), file=log, flush=True)
            print(model_type, *(what for what, _ in results.values()), flush=True)
    counts = Counter(what for results in done.values() for what, _ in results.values())
    built = sum(any(what != "unbuildable" for what, _ in own.values()) for own in done.values())
    print(f"{built} of {len(done)} model types were built:", dict(counts))
    return 1 if counts["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
