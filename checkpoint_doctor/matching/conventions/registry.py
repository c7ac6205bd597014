"""Every convention, the surest first. To add one, write its file and list it here."""

from checkpoint_doctor.matching.conventions import (
    batch_counter,
    empty_buffers,
    four_bits,
    gamma_beta,
    grown_rows,
    leftovers,
    lora,
    non_persistent,
    norm_layers,
    parametrized,
    position_grid,
    pruning,
    quantized_model,
    rearranged,
    reshaped,
    resized,
    scaled,
    spectral_norm,
    squeezed,
    strays,
    tied,
    ungathered,
    untracked_statistics,
    weight_norm,
)
from checkpoint_doctor.matching.conventions.interface import Convention

CONVENTIONS: list[Convention] = [
    quantized_model.CONVENTION,
    gamma_beta.CONVENTION,
    lora.CONVENTION,
    four_bits.CONVENTION,
    norm_layers.CONVENTION,
    empty_buffers.CONVENTION,
    ungathered.CONVENTION,
    leftovers.CONVENTION,
    untracked_statistics.CONVENTION,
    scaled.CONVENTION,
    weight_norm.CONVENTION,
    spectral_norm.CONVENTION,
    pruning.CONVENTION,
    parametrized.CONVENTION,
    non_persistent.CONVENTION,
    tied.CONVENTION,
    squeezed.CONVENTION,
    # Guesses.
    rearranged.CONVENTION,
    reshaped.CONVENTION,
    # Only once the renamed norms have taken their counters along.
    batch_counter.CONVENTION,
    # Losses.
    position_grid.CONVENTION,
    grown_rows.CONVENTION,
    resized.CONVENTION,
    strays.CONVENTION,
]
