"""Names the optimizer that wrote a state. No class is saved, but each has settings of its own."""

from collections.abc import Iterable

from checkpoint_doctor.core.index import Optimizer

# The names that a parameter group or a parameter's state must have. The first row that fits counts.
_KINDS = (
    ("8-bit or paged Adam (bitsandbytes)", {"state1", "state2"}),
    ("Adafactor (transformers)", {"clip_threshold", "decay_rate", "relative_step"}),
    ("Adafactor", {"beta2_decay", "d"}),
    ("Muon", {"ns_steps", "momentum"}),
    ("NAdam", {"betas", "momentum_decay"}),
    ("LBFGS", {"history_size", "tolerance_grad"}),
    ("ASGD", {"lambd", "t0"}),
    ("Rprop", {"etas", "step_sizes"}),
    ("Adadelta", {"rho", "eps"}),
    ("Adagrad", {"lr_decay", "initial_accumulator_value"}),
    ("RMSprop", {"alpha", "centered"}),
    ("SGD", {"dampening", "nesterov"}),
    ("Adamax", {"betas", "exp_inf"}),
    ("Adam", {"betas", "amsgrad"}),
    ("RAdam", {"betas", "decoupled_weight_decay"}),
    ("one like Adam", {"betas", "exp_avg", "exp_avg_sq"}),
    ("one like Lion", {"betas", "exp_avg"}),
)
# AdamW is Adam with this setting. In older releases of torch, their states are alike.
_BY_DECAY = {"True": "AdamW", "False": "Adam", None: "Adam or AdamW"}


def kind_of(optimizer: Optimizer, state_names: Iterable[str]) -> str | None:
    names = {*state_names, *optimizer.settings}
    kind = next((kind for kind, marks in _KINDS if marks <= names), None)
    if kind == "Adam":
        return _BY_DECAY.get(optimizer.settings.get("decoupled_weight_decay"), _BY_DECAY[None])
    return kind
