from torch import nn

from .semantic_visual import SemanticVisual


class BaseVision(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.backbone = nn.Sequential(nn.Conv2d(1, config["d_model"], (8, 4), 4), nn.ReLU())
        self.cls = nn.Linear(config["d_model"], 10)

    def forward(self, images):
        feature = self.backbone(images)[:, :, 0].mT
        return {"vision": self.cls(feature)}, feature


class MATRN(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.iter_size, self.vision = config["iter_size"], BaseVision(config)
        self.language = nn.GRU(10, config["d_model"], batch_first=True)
        self.language_cls = nn.Linear(config["d_model"], 10)
        self.semantic_visual = SemanticVisual(config)

    def forward(self, images):
        logits, feature = self.vision(images)
        guess = logits["vision"]
        for _ in range(self.iter_size):
            semantic = self.language(guess.softmax(-1))[0]
            guess = self.semantic_visual(feature, semantic)
        return logits | {"language": self.language_cls(semantic), "alignment": guess}, feature
