"""The hooks that only `drill` has. They tell of saves, and measure the state of training."""
