def model_defaults():
    return {
        "image_size": 32,
        "num_channels": 8,
        "num_heads": 2,
        "attention_resolutions": "16",
        "learn_sigma": True,
    }
