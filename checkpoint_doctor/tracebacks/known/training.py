"""Errors of load_state_dict, optimizers, schedulers and Lightning."""

from checkpoint_doctor.tracebacks.answer import INSPECT, RUN, Blame, Context
from checkpoint_doctor.tracebacks.known.interface import Known

ERRORS = (
    Known(
        r"Expected state_dict to be dict-like, got <class '(?:str|pathlib[\w.]{1,30})'",
        "load_state_dict was given a path.",
        Blame.LOADING,
        "Read the file first: `model.load_state_dict(torch.load(path))`.",
    ),
    Known(
        r"Expected state_dict to be dict-like, got <class '(?:method|function)'",
        "The method `state_dict` was passed or saved without being called.",
        None,
        "Write `model.state_dict()`. A method that is saved already gives the weights when called.",
        command=RUN,
    ),
    Known(
        r"Expected state_dict to be dict-like, got <class '(\w{1,99}\.[\w.]{1,200})'",
        "load_state_dict was given a {0}, not a state dict.",
        Blame.LOADING,
        "If that is a whole model, use it as it is, or pass its `state_dict()`.",
        "nested-weights",
    ),
    Known(
        r"'(?:collections\.OrderedDict|dict)' object has no attribute '(eval|state_dict)'"
        r"|'collections\.OrderedDict' object has no attribute '(to|cuda|parameters|train)'",
        "`{0}` is called on a dict, as if it were a model. A file of weights holds no model.",
        Blame.LOADING,
        "Build the model, and call `model.load_state_dict(torch.load(path))`.",
        context=Context.ANY_DATA,
    ),
    Known(
        r"loaded state dict has a different number of parameter groups"
        r"|contains a parameter group that doesn't match the size",
        "The optimizer has other parameters or groups than the one that was saved.",
        Blame.PAIRING,
        "Check that it is this run's own checkpoint. If so, build the optimizer as the saved run "
        "had it, or load the weights alone.",
        "optimizer-mismatch",
        RUN,
    ),
    Known(
        r"KeyError: 'param_groups'",
        "The optimizer was given something that is not an optimizer's state dict.",
        None,
        command=RUN,
        context=Context.ANY_PROGRAM,
    ),
    Known(
        r"KeyError: '(step|exp_avg|exp_avg_sq|betas|momentum)'",
        "The optimizer's state has no `{0}`, which this optimizer needs.",
        Blame.PAIRING,
        "Check that it is the kind of optimizer that was saved, or load the weights alone.",
        "optimizer-mismatch",
        INSPECT,
        within="optimizer.py",
        context=Context.ANY_PROGRAM,
    ),
    Known(
        r"param 'initial_lr' is not specified",
        "A scheduler is built with last_epoch for an optimizer without `initial_lr`.",
        None,
        "Build the scheduler without last_epoch, then load the state dicts of both.",
        command=RUN,
        context=Context.ANY_PROGRAM,
    ),
    Known(
        r"Tried to step \d+ times\. The specified number of total steps is (\d{1,12})",
        "OneCycleLR has used up its {0} steps. Loading its state restores that total too.",
        None,
        "To train for longer, build a new scheduler and do not load its state.",
        command=RUN,
        context=Context.ANY_PROGRAM,
    ),
    Known(
        r"Missing key in checkpoint state_dict:",
        "A distributed checkpoint lacks a key that the program asks for.",
        None,
        command=INSPECT,
    ),
    Known(
        r"but checkpoint contains only the model",
        "The checkpoint has no optimizer's state, so training cannot resume from it.",
        Blame.PAIRING,
        "Start from its weights: `load_from_checkpoint(path)`, then `fit` without ckpt_path.",
        "cannot-resume",
    ),
    Known(
        r"You restored a checkpoint with current_epoch=(\d{1,9}), but you have set",
        "The checkpoint is at epoch {0}, past max_epochs, which counts from the run's start.",
        Blame.LOADING,
        "Set max_epochs above {0}.",
    ),
    Known(
        r"KeyError: 'pytorch-lightning_version'",
        "The file lacks an entry that Lightning's Trainer saves, as a plain state dict does.",
        Blame.LOADING,
        "If it is one, build the module and use load_state_dict.",
    ),
    Known(
        r"__init__\(\) missing \d+ required positional",
        "The module needs arguments that the checkpoint does not give.",
        None,
        "Pass them as keywords to load_from_checkpoint. `self.save_hyperparameters()` in "
        "`__init__` stores them in future checkpoints.",
        command=RUN,
        within="load_from_checkpoint",
    ),
)
