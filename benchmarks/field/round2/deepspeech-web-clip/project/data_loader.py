import wave

import numpy as np
import torch


def load_audio(path):
    with wave.open(path) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        return torch.tensor(samples.reshape(-1, file.getnchannels()).mean(1) / 32768).float()


def spectrogram(path, conf):
    size, hop = (int(conf["sample_rate"] * conf[key]) for key in ("window_size", "window_stride"))
    window = getattr(torch, conf["window"] + "_window")(size)
    spect = (
        torch.stft(load_audio(path), size, hop, window=window, return_complex=True).abs().log1p()
    )
    return (spect - spect.mean()) / spect.std()
