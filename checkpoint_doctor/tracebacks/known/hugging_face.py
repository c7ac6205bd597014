"""Errors of transformers, Trainer, accelerate, PEFT and diffusers."""

from checkpoint_doctor.matching.adapter_kinds import LOAD_LYCORIS
from checkpoint_doctor.tracebacks.answer import INSPECT, RUN, Blame, Context
from checkpoint_doctor.tracebacks.known.interface import Known

ERRORS = (
    Known(
        r"Can't find a valid checkpoint at",
        "The Trainer finds no checkpoint that it can resume from in that folder.",
        None,
        "",
        "cannot-resume",
        f"{INSPECT} --resume",
    ),
    Known(
        r"No valid checkpoint found in output directory",
        "resume_from_checkpoint=True finds no checkpoint-N folder in output_dir.",
        Blame.LOADING,
        "Leave it out on a first run, or give it the path of the checkpoint.",
    ),
    Known(
        r"No such file or directory: '[^']{0,400}?(trainer_state\.json|optimizer\.bin)'",
        "There is no {0} at that path.",
        None,
        "Resume from a complete checkpoint, or load the weights and start a new run.",
        "cannot-resume",
        INSPECT,
    ),
    Known(
        r"but folder does not exist",
        "accelerate's load_state was given a path that is not a folder.",
        Blame.LOADING,
        "Give it the folder that save_state wrote.",
        within="Triedtofind",
    ),
    Known(
        r"we now require users to upgrade torch to at least v2\.6",
        "transformers refuses to call torch.load with a torch older than 2.6.",
        Blame.ENVIRONMENT,
        "Upgrade torch. Weights in safetensors load without that; an optimizer's state does not.",
    ),
    Known(
        r"has model type `([\w-]{1,99})` but Transformers does not recognize",
        "This transformers does not know the architecture `{0}`.",
        None,
        "Upgrade transformers, or install the package that the model's card names.",
        command=INSPECT,
    ),
    Known(
        r"Should have a `model_type` key in its",
        "The folder has no config.json that names a model_type.",
        None,
        command=INSPECT,
    ),
    Known(
        r"Error no file named (?:pytorch_model|model\.)",
        "The folder has no weights under a name that from_pretrained looks for.",
        None,
        command=INSPECT,
    ),
    Known(
        r"Can't find 'adapter_config\.json' at",
        "PEFT finds no adapter there.",
        None,
        "Name the folder, not a file in it. Load a whole or merged model without PEFT.",
        "adapter-config",
        INSPECT,
    ),
    Known(
        r"(LoraConfig)\.__init__\(\) got an unexpected keyword argument '(\w{1,99})'",
        "This PEFT's {0} has no `{1}`.",
        None,
        "If it comes from an adapter_config.json, upgrade peft.",
        command=RUN,
        context=Context.ANY_PROGRAM,
    ),
    Known(
        r"Target modules [{\[]'((?:base_model\.model\.|module\.|_orig_mod\.){1,9})\w",
        "The adapter's layer names begin with `{0}`, a wrapper's prefix, and name no layer of the "
        "model.",
        Blame.PAIRING,
        "Take `{0}` out of the names. If a LoRA's keys mix lora.down and lora_A, make them all "
        "lora_A and lora_B too, or diffusers loads only a part.",
        "adapter-kind",
        INSPECT,
        context=Context.ANY_PROGRAM,
    ),
    Known(
        r"(?:Error:|renamed:?|at this point)[^']{0,200}'[\w.]{1,300}\.(lokr_w|hada_w)[12]",
        "The keys ({0}1, {0}2) are those of a LyCORIS adapter, which this loader does not read.",
        Blame.LOADING,
        LOAD_LYCORIS,
        "adapter-kind",
        INSPECT,
    ),
    Known(
        r"not found in the base model\. Please check the target modules",
        "The model has none of the layers that the adapter's target_modules name.",
        None,
        "Compare them with `model.named_modules()`.",
        "adapter-base adapter-kind",
        RUN,
        context=Context.ANY_PROGRAM,
    ),
    Known(
        r"Found missing adapter keys while loading",
        "PEFT did not find the adapter's weights, and left them untrained.",
        None,
        rules="adapter-keys",
        command=INSPECT,
    ),
    Known(
        r"Invalid LoRA checkpoint",
        "The file has keys that are not a LoRA's.",
        None,
        "`inspect` names a LyCORIS file or a textual inversion, and says what loads it.",
        "adapter-kind",
        INSPECT,
    ),
    Known(
        r"keys have not been correctly (?:be )?renamed|state_dict` should be empty at this point",
        "diffusers cannot convert some keys of this LoRA.",
        None,
        "Check that it is a plain LoRA for this base model, and upgrade diffusers.",
        "adapter-kind",
        INSPECT,
    ),
    Known(
        r"No LoRA keys associated to (\w{1,99}?) found with",
        "The LoRA has no keys under the prefix for {0}, so that part is left unchanged.",
        None,
        "For a text encoder that is usual. For the UNet or transformer, the LoRA has no effect.",
        command=INSPECT,
    ),
    Known(
        r"PEFT backend is required for",
        "diffusers needs peft for LoRA, and finds none that is new enough.",
        Blame.ENVIRONMENT,
        "Run `pip install -U peft transformers`.",
    ),
    Known(
        r"Failed to load (\w{1,99})\. Weights for this component appear to be missing",
        "diffusers finds no weights for the pipeline's {0} in the single file.",
        None,
        "If the pipeline is right, load that component by itself, and pass it to from_single_file.",
        command=INSPECT,
    ),
)
