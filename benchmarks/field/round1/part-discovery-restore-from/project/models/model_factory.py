import torch
from torch import nn


class PartNet(nn.Module):
    def __init__(self, num_parts):
        super().__init__()
        self.backbone = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1, bias=False),
            nn.BatchNorm2d(8),
            nn.ReLU(),
            nn.Conv2d(8, 8, 3, padding=2, dilation=2, bias=False),
            nn.BatchNorm2d(8),
            nn.ReLU(),
        )
        self.classifier = nn.Conv2d(8, num_parts, 1)

    def forward(self, images):
        return self.classifier(self.backbone(images))


def model_generator(cfg):
    model = PartNet(cfg["num_parts"])
    if cfg["restore_from"]:
        saved = torch.load(cfg["restore_from"], map_location="cpu")
        params = model.state_dict()
        for name, value in params.items():
            if name in saved and saved[name].shape == value.shape:
                params[name] = saved[name]
        model.load_state_dict(params)
    return model
