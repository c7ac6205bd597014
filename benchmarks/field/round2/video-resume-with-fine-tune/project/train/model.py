from pathlib import Path

import torch


class Model:
    def __init__(self, net, prefix):
        self.net, self.prefix = net, prefix

    def path(self, epoch):
        return Path(f"{self.prefix}_ep-{epoch:04d}.pth")

    def load_checkpoint(self, epoch, optimizer):
        checkpoint = torch.load(self.path(epoch))
        self.net.load_state_dict(checkpoint["state_dict"])
        optimizer.load_state_dict(checkpoint["optimizer"])

    def save_checkpoint(self, epoch, optimizer):
        self.path(epoch).parent.mkdir(parents=True, exist_ok=True)
        state = {
            "epoch": epoch,
            "state_dict": self.net.state_dict(),
            "optimizer": optimizer.state_dict(),
        }
        torch.save(state, self.path(epoch))

    def fit(self, optimizer, lr_base, epochs):
        for epoch in epochs:
            rng = torch.Generator().manual_seed(epoch)
            for group in optimizer.param_groups:
                group["lr"] = lr_base * group["lr_mult"] * 0.8**epoch
            for _ in range(4):
                clips = torch.randn(6, 3, 4, 8, 8, generator=rng)
                logits = self.net(clips)
                loss = torch.nn.functional.cross_entropy(logits, clips.mean((2, 3, 4)).argmax(1))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            self.save_checkpoint(epoch + 1, optimizer)
        print(f"RESULT {loss:.4f} {logits.norm():.4f} {logits.max():.4f}")
