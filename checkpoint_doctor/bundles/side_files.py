"""The files that training libraries save beside the weights, and what their pickles may name."""

import re
from typing import NamedTuple

from checkpoint_doctor.bundles.class_names import full_names
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.torch_load import DEFAULT_GLOBALS

TRAINER_STATE = "trainer_state.json"
TRAINER, ACCELERATE = "transformers' Trainer", "Accelerate"

# What both libraries allow when they load a random state.
_NUMPY_STATE = full_names(
    {
        "numpy": "ndarray dtype",
        "numpy.core.multiarray": "_reconstruct",
        "numpy._core.multiarray": "_reconstruct",
    }
)
_ARGUMENTS = full_names(
    {
        "transformers.training_args": "TrainingArguments OptimizerNames ParallelMode",
        "transformers.training_args_seq2seq": "Seq2SeqTrainingArguments",
        "transformers.trainer_utils": "IntervalStrategy EvaluationStrategy SaveStrategy "
        "SchedulerType HubStrategy FSDPOption ShardedDDPOption",
        "transformers.trainer_optimizer": "OptimizerNames",
        "transformers.trainer_pt_utils": "AcceleratorConfig",
        "transformers.debug_utils": "DebugOption",
        "transformers.generation.configuration_utils": "GenerationConfig",
        "transformers.integrations.deepspeed": "HfDeepSpeedConfig HfTrainerDeepSpeedConfig",
        "transformers.deepspeed": "HfDeepSpeedConfig HfTrainerDeepSpeedConfig",
        "accelerate.state": "PartialState",
        "accelerate.parallelism_config": "ParallelismConfig",
        "accelerate.utils.dataclasses": "DistributedType DeepSpeedPlugin",
        "accelerate.utils.deepspeed": "HfDeepSpeedConfig",
        "sentence_transformers.training_args": "SentenceTransformerTrainingArguments "
        "BatchSamplers MultiDatasetBatchSamplers",
        "sentence_transformers.base.sampler": "BatchSamplers MultiDatasetBatchSamplers",
        "sentence_transformers.sentence_transformer.training_args": (
            "SentenceTransformerTrainingArguments"
        ),
        "sentence_transformers.cross_encoder.training_args": "CrossEncoderTrainingArguments",
        "sentence_transformers.sparse_encoder.training_args": "SparseEncoderTrainingArguments",
        "sentence_transformers.multi_vector_encoder.training_args": (
            "MultiVectorEncoderTrainingArguments"
        ),
        "trl.trainer.sft_config": "SFTConfig",
        "trl.trainer.dpo_config": "DPOConfig FDivergenceType",
        "trl.trainer.grpo_config": "GRPOConfig",
    }
)


class SideFile(NamedTuple):
    pattern: str
    role: Role
    # The library, if no other uses this name.
    writer: str | None = None
    # Whole names only: a pattern would also let `transformers.training_args.os.system` pass.
    own_globals: frozenset[str] = frozenset()


_SIDE_FILES = (
    SideFile(r"optimizer(_\d+)?\.(pt|pth|bin)", Role.OPTIMIZER),
    SideFile(r"(scheduler|scaler)(_\d+)?\.(pt|pth|bin)", Role.TRAINER_STATE),
    SideFile(r"rng_state(_\d+)?\.pth", Role.TRAINER_STATE, TRAINER, _NUMPY_STATE),
    SideFile(r"training_args\.bin", Role.TRAINER_STATE, TRAINER, _ARGUMENTS),
    SideFile(r"trainer_state\.json", Role.PROGRESS, TRAINER),
    SideFile(r"random_states_\d+\.pkl", Role.TRAINER_STATE, ACCELERATE, _NUMPY_STATE),
    SideFile(
        r"(sampler|dl_state_dict)(_\d+)?\.bin|custom_checkpoint_\d+\.pkl",
        Role.TRAINER_STATE,
        ACCELERATE,
    ),
)
_ANY = re.compile("|".join(entry.pattern for entry in _SIDE_FILES))


def side_file(name: str) -> SideFile | None:
    if not _ANY.fullmatch(name):
        return None
    return next(entry for entry in _SIDE_FILES if re.fullmatch(entry.pattern, name))


def writers_of(names: list[str]) -> set[str]:
    return {entry.writer for name in names if (entry := side_file(name)) and entry.writer}


def standard_writer(checkpoint: Checkpoint) -> str | None:
    """Name the library if this is one of its side files, naming its usual classes and no other."""
    entry = side_file(re.split(r"[/\\]", checkpoint.path)[-1])
    if entry is None or checkpoint.pickle is None:
        return None
    foreign = set(checkpoint.pickle.globals) - DEFAULT_GLOBALS
    return entry.writer if foreign and foreign <= entry.own_globals else None
