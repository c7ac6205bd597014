"""The kinds of thing that make a model: code, or a config of transformers or diffusers."""
