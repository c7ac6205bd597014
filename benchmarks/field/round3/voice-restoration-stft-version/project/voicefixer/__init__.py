import torch

from voicefixer.restorer import VoiceFixer as Restorer

CHECKPOINT = ".cache/voicefixer/analysis_module/checkpoints/epoch=15_trimed_bn.ckpt"


class VoiceFixer:
    def __init__(self):
        self._model = Restorer.load_from_checkpoint(CHECKPOINT, map_location="cpu")
        self._model.eval()

    @torch.no_grad()
    def restore(self, wave, mode=0):
        if mode == 1:
            wave = torch.nn.functional.avg_pool1d(wave, 3, 1, 1)
        return self._model(wave)
