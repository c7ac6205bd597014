# The hooks always run, since pre-commit does not start one for a file that was deleted.
# To let your configuration run the code that it names, add `args: [--trust-config]`.

# pre-commit makes an environment for this hook, with torch in it.
- id: ckpt-doctor
  name: ckpt-doctor
  description: Check PyTorch checkpoints and other weight files.
  entry: ckpt-doctor check --force-exclude --changed
  language: python
  always_run: true
  require_serial: true

# This one runs the ckpt-doctor on your PATH, so nothing is downloaded and --model sees your code.
- id: ckpt-doctor-system
  name: ckpt-doctor
  description: Check weight files with the ckpt-doctor that is installed already.
  entry: ckpt-doctor check --force-exclude --changed
  language: system
  always_run: true
  require_serial: true
