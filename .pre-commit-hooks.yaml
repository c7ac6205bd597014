# To let your configuration run the code that it names, add `args: [--trust-config]`.

# pre-commit makes an environment for this hook, with torch in it.
- id: ckpt-doctor
  name: ckpt-doctor
  description: Check PyTorch checkpoints and other weight files.
  entry: ckpt-doctor check --force-exclude
  language: python
  files: &weights '(?i)(\.(pt|pth|ckpt|safetensors|sft|npz|npy|gguf|pt2|ptl|torchscript|distcp)|\.(pt|pth|ckpt)\.(tar|gz)|(model|weight|ckpt|checkpoint|adapter|optim|lora|state)[^/]*\.bin|\.(safetensors|bin|pt|pth)\.index(\.[^/.]+)?\.json|(^|/)(__\d+)?\.metadata)$'
  require_serial: true

# This one runs the ckpt-doctor on your PATH, so nothing is downloaded and --model sees your code.
- id: ckpt-doctor-system
  name: ckpt-doctor
  description: Check weight files with the ckpt-doctor that is installed already.
  entry: ckpt-doctor check --force-exclude
  language: system
  files: *weights
  require_serial: true
