import torch
from src.dataset import EXPRESSIONS, faces
from src.networks import ResNet18ARM


class Recognizer:
    def __init__(self, path):
        self.model = ResNet18ARM()
        pretrained_state_dict = torch.load(path, map_location="cpu")
        model_state_dict = self.model.state_dict()
        kept = [key for key in pretrained_state_dict if key not in ("fc.weight", "fc.bias")]
        for key in kept:
            model_state_dict[key] = pretrained_state_dict[key]
        print(f"Loaded {sum(key in model_state_dict for key in kept)} of {len(kept)} entries")
        self.model.load_state_dict(model_state_dict, strict=False)
        self.model.eval()

    @torch.no_grad()
    def __call__(self, images):
        return self.model(images).softmax(1).max(1)


torch.manual_seed(7)
confidence, classes = Recognizer("models/epoch37.pth")(faces(500, 6)[0])
print([EXPRESSIONS[index] for index in classes])
print("RESULT", *classes.tolist(), f"{confidence.mean():.4f}")
