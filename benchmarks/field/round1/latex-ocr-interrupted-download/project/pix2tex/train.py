import torch
from torch.nn.functional import cross_entropy

from .models import HOME, get_model, get_resizer

torch.manual_seed(0)
model, resizer = get_model("settings/config.yaml"), get_resizer()
optimizer = torch.optim.Adam([*model.parameters(), *resizer.parameters()], 3e-3)
for _ in range(10):
    images, tokens = torch.rand(4, 1, 16, 64), torch.randint(60, (4, 16))
    loss = cross_entropy(model(images).mT, tokens) + cross_entropy(
        resizer(images), tokens[:, 0] % 3
    )
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
(HOME / "checkpoints").mkdir(exist_ok=True)
torch.save(model.state_dict(), HOME / "checkpoints/weights.pth")
torch.save(resizer.state_dict(), HOME / "checkpoints/image_resizer.pth")
