"""What the names of files and arrays suggest. The tables are asked about names in lower case."""

from checkpoint_doctor.core.name_table import Name, NameTable

OTHER_FILES = NameTable(
    Name(r"\.(py[ci]?|ipynb|[jt]s|sh|so)$", "model.py", "source code and libraries"),
    Name(r"\.(md|rst|txt|log|html?|css|pdf)$", "model.md", "documents and logs"),
    Name(r"\.(jsonl?|ya?ml|toml|cfg|ini|lock|[ct]sv)$", "model.yaml", "settings and tables"),
    Name(r"\.(png|jpe?g|gif|svg|webp|wav|flac|mp[34])$", "model.png", "pictures and sound"),
    Name(r"\.git(attributes|ignore)$", ".gitattributes", "Git"),
    Name(r"\.(onnx|h5)$", "model.onnx", "ONNX and Keras, whose models are not read"),
    Name(r"^openvino_.*\.bin$", "openvino_model.bin", "Optimum Intel's OpenVINO export"),
)
# Weights in formats that are not read. A report names them, since they were not examined.
UNREAD_FORMATS = NameTable(
    Name(r"\.(onnx([._]data)?|ort)$", "net.onnx", "ONNX and its runtime"),
    Name(r"\.(h5|hdf5|keras)$", "net.keras", "Keras"),
    Name(r"\.(pb|tflite|data-\d+-of-\d+)$", "net.tflite", "TensorFlow"),
    Name(r"\.msgpack$", "flax_model.msgpack", "Flax"),
    Name(r"\.ml(model|modelc|package)$", "net.mlmodel", "Core ML"),
    Name(r"^openvino_.*\.bin$", "openvino_model.bin", "Optimum Intel's OpenVINO export"),
    Name(r"\.(engine|plan|trt)$", "net.engine", "TensorRT"),
    Name(r"\.pdi?params$", "net.pdparams", "PaddlePaddle"),
    Name(r"\.(caffemodel|weights|params|t7)$", "net.weights", "Caffe, Darknet, MXNet and Torch7"),
    Name(r"\.(pte|mar|nemo|ggml|ot)$", "net.pte", "ExecuTorch, TorchServe, NeMo, ggml and tch"),
)
# These count unless the name ends as weights do: `license_plate.pt`.
DOCUMENTS = NameTable(Name(r"^(license|readme|notice)", "license-model", "any repository"))
# Many other files end in these, so the name or the content must say more.
AMBIGUOUS_SUFFIXES = NameTable(
    Name(r"\.bin$", "net.bin", "transformers, and any raw data"),
    Name(r"\.dat$", "net.dat", "TorchSharp, and any raw data"),
    Name(r"\.(pkl|pickle)$", "net.pkl", "Python's pickle"),
)
NAMES_OF_WEIGHTS = NameTable(
    Name(r"model", "pytorch_model.bin", "transformers and diffusers"),
    Name(r"adapter|lora", "lora.bin", "PEFT, and diffusers' LoRA files"),
    Name(r"optim|state", "optimizer.bin", "Accelerate's save_state"),
    Name(r"weight|ckpt|checkpoint", "weights.bin", "common use"),
)
# What is saved beside the weights, and so is not held against a model.
TRAINER_STATE = NameTable(
    Name(
        r"^(optimizer|scheduler|scaler)(_\d+)?\.\w+$",
        "optimizer_1.bin",
        "transformers' Trainer, and Accelerate's save_state",
    ),
    Name(r"^(rng_state|training_args)(_\d+)?\.\w+$", "rng_state_0.pth", "transformers' Trainer"),
    Name(r"^random_states(_\d+)?\.\w+$", "random_states_0.pkl", "Accelerate's save_state"),
)
# NumPy files are mostly data, so their names must say more than `model_scores.npy` does.
ARRAY_FILES_OF_WEIGHTS = NameTable(
    Name(r"(?<![a-z])(weights|ckpt|checkpoint)(?![a-z])", "vgg_weights.npy", "common use"),
    Name(r"(?<![a-z])model[\d_-]*\.np[yz]$", "best_model.npz", "common use"),
)
# One such key makes an archive weights.
PARAMETER_PATHS = NameTable(
    Name(r"[./](weight|bias|running_mean|running_var)$", "fc.weight", "torch.nn and MLX"),
    Name(r"[./](kernel|embedding|gamma)(:0)?$", "dense_0/kernel", "Flax and Keras"),
    Name(r"/w$", "conv1/w", "Chainer and Haiku"),
)
# These are also words for data, so most of the keys must be such.
PARAMETER_NAMES = NameTable(
    Name(r"^(weight|bias|kernel)$", "weight", "a single layer of torch.nn or Flax"),
    Name(r"(^|_)(w|b|weights?|bias|biases)_?\d+$", "w1", "networks written in NumPy"),
    Name(r"_(w|b|weights?|bias|biases)$|^[wb]$", "conv1_w", "networks written in NumPy"),
)
