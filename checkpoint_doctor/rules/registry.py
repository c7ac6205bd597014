"""Every rule. To add one, write its file and list it here."""

from collections.abc import Iterable

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.text import suggestion
from checkpoint_doctor.rules.damage import (
    archive_layout,
    checksum_mismatch,
    malformed,
    not_a_checkpoint,
    out_of_bounds,
    over_limit,
    shard_index,
    truncated,
    unreadable,
)
from checkpoint_doctor.rules.fit import (
    dtype_mismatch,
    hash_mismatch,
    ignored_scales,
    load_failure,
    lossy_cast,
    missing_key,
    nested_weights,
    optimizer_mismatch,
    other_parametrization,
    renamed_keys,
    shape_mismatch,
    tie_conflict,
    unexpected_key,
    ungathered_shards,
    unmerged_adapter,
    unregistered_layers,
)
from checkpoint_doctor.rules.interface import Rule
from checkpoint_doctor.rules.layout import (
    expanded,
    non_contiguous,
    optimizer_layout,
    oversized_storage,
)
from checkpoint_doctor.rules.loading import (
    byte_order,
    device_tag,
    needs_unsafe_load,
    other_loader,
    wrong_suffix,
)
from checkpoint_doctor.rules.models import (
    adapter_base,
    adapter_config,
    adapter_keys,
    adapter_kind,
    config_mismatch,
    config_tie,
    empty_adapter,
    format_tag,
    missing_component,
    rounded_update,
    tokenizer_mismatch,
    unreadable_config,
)
from checkpoint_doctor.rules.policy import (
    disallowed_dtype,
    disallowed_format,
    disallowed_global,
    too_large,
)
from checkpoint_doctor.rules.program import (
    discarded_weights,
    foreign_state,
    missing_device,
    other_contents,
    pickled_class,
    program_failed,
    reinitialized_weights,
    setting_differs,
    shared_tensors,
    training_mode,
)
from checkpoint_doctor.rules.running import (
    forward_failure,
    imprecise_output,
    models_differ,
    non_finite_output,
    unsaved_state,
)
from checkpoint_doctor.rules.series import (
    changed_layers,
    diverged_loss,
    norm_jump,
    stalled_layer,
    state_reset,
)
from checkpoint_doctor.rules.training import cannot_resume
from checkpoint_doctor.rules.values import (
    all_zero,
    huge_weights,
    meta_tensor,
    negative_variance,
    non_finite,
)

GROUPS: dict[str, tuple[Rule, ...]] = {
    "Damage": (
        not_a_checkpoint.RULE,
        truncated.RULE,
        checksum_mismatch.RULE,
        malformed.RULE,
        out_of_bounds.RULE,
        shard_index.RULE,
        archive_layout.RULE,
        over_limit.RULE,
        unreadable.RULE,
    ),
    "Layout": (
        expanded.RULE,
        non_contiguous.RULE,
        oversized_storage.RULE,
        optimizer_layout.RULE,
    ),
    "Values": (
        non_finite.RULE,
        huge_weights.RULE,
        negative_variance.RULE,
        all_zero.RULE,
        meta_tensor.RULE,
    ),
    "Fit to the model": (
        renamed_keys.RULE,
        missing_key.RULE,
        unexpected_key.RULE,
        shape_mismatch.RULE,
        dtype_mismatch.RULE,
        lossy_cast.RULE,
        tie_conflict.RULE,
        hash_mismatch.RULE,
        nested_weights.RULE,
        unmerged_adapter.RULE,
        ungathered_shards.RULE,
        ignored_scales.RULE,
        other_parametrization.RULE,
        optimizer_mismatch.RULE,
        load_failure.RULE,
        unregistered_layers.RULE,
    ),
    "Model folders": (
        unreadable_config.RULE,
        missing_component.RULE,
        config_mismatch.RULE,
        config_tie.RULE,
        tokenizer_mismatch.RULE,
        format_tag.RULE,
    ),
    "Adapters": (
        empty_adapter.RULE,
        adapter_config.RULE,
        adapter_keys.RULE,
        adapter_base.RULE,
        adapter_kind.RULE,
        rounded_update.RULE,
    ),
    "Running the model": (
        forward_failure.RULE,
        non_finite_output.RULE,
        imprecise_output.RULE,
        unsaved_state.RULE,
        models_differ.RULE,
    ),
    "Loading": (
        needs_unsafe_load.RULE,
        wrong_suffix.RULE,
        device_tag.RULE,
        other_loader.RULE,
        byte_order.RULE,
    ),
    "Resuming": (cannot_resume.RULE,),
    "A training run": (
        norm_jump.RULE,
        stalled_layer.RULE,
        state_reset.RULE,
        diverged_loss.RULE,
        changed_layers.RULE,
    ),
    "A running program": (
        reinitialized_weights.RULE,
        other_contents.RULE,
        pickled_class.RULE,
        discarded_weights.RULE,
        training_mode.RULE,
        foreign_state.RULE,
        missing_device.RULE,
        shared_tensors.RULE,
        setting_differs.RULE,
        program_failed.RULE,
    ),
    "Policy": (
        disallowed_format.RULE,
        disallowed_dtype.RULE,
        disallowed_global.RULE,
        too_large.RULE,
    ),
}
RULES = {rule.name: rule for rules in GROUPS.values() for rule in rules}


def rule_names(names: Iterable[str]) -> frozenset[str]:
    """Check names as users give them: one by one, or joined by commas."""
    given = [name.strip() for text in names for name in text.split(",") if name.strip()]
    for name in given:
        if name not in RULES:
            raise DoctorError(
                f"There is no rule `{name}`.{suggestion(name, RULES)} `ckpt-doctor explain` lists "
                "them."
            )
    return frozenset(given)
