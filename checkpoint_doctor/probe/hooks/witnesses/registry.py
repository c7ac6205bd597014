"""Every witness, by the module that it waits for. To add one, write its file and list it here."""

WITNESSES = {
    "torch": (
        "batch_statistics.into_torch",
        "changed_defaults.into_torch",
        "companions.into_torch",
        "hidden_layers.into_torch",
        "kept_state.into_torch",
        "modes.into_torch",
        "normalisers.into_torch",
        "optimizers.into_torch",
    ),
    "transformers.tokenization_utils_base": ("companions.into_tokenizers",),
    "transformers.image_processing_base": ("companions.into_image_processors",),
}
