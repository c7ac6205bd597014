python - <<'PY'
import wave

import numpy as np

with wave.open("clip.wav") as old:
    samples, rate = np.frombuffer(old.readframes(old.getnframes()), "<i2"), old.getframerate()
count = len(samples) * 16000 // rate
samples = np.fft.irfft(np.fft.rfft(samples), count) * count / len(samples)
with wave.open("clip_16k.wav", "wb") as new:
    new.setparams((1, 2, 16000, 0, "NONE", ""))
    new.writeframes(samples.round().astype("<i2").tobytes())
PY
python transcribe.py --model-path models/librispeech_pretrained.pth --audio-path clip_16k.wav
