from voicefixer import VoiceFixer
from voicefixer.tools import recording

noisy, clean = recording(0)
restored = VoiceFixer().restore(noisy, mode=0)
print(f"RESULT {(restored - clean).norm():.3f} {restored.std():.4f}")
