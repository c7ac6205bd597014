"""Every convention, the most certain first. To add one, write its file and list it here."""

from checkpoint_doctor.matching.conventions import (
    batch_counter,
    empty_buffers,
    four_bits,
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
from checkpoint_doctor.matching.ledger import Convention

# Each claim is settled before the next is asked for, so no key is claimed twice.
CONVENTIONS: list[Convention] = [
    quantized_model.claims,
    lora.claims,
    four_bits.claims,
    norm_layers.claims,
    empty_buffers.claims,
    ungathered.claims,
    leftovers.claims,
    untracked_statistics.claims,
    scaled.claims,
    weight_norm.claims,
    spectral_norm.claims,
    pruning.claims,
    parametrized.claims,
    non_persistent.claims,
    tied.claims,
    squeezed.claims,
    # Guesses.
    rearranged.claims,
    reshaped.claims,
    # Only once the renamed norms have taken their counters along.
    batch_counter.claims,
    # Losses.
    position_grid.claims,
    grown_rows.claims,
    resized.claims,
    strays.claims,
]
