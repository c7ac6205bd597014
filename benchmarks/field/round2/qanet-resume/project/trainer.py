import os

import torch
from torch.nn.functional import cross_entropy


class Trainer:
    def __init__(self, args, model, optimizer, ema):
        self.args, self.model, self.optimizer, self.ema = args, model, optimizer, ema
        self.start_epoch, self.step = 1, 0
        if args.resume:
            self.resume(args.resume)

    def resume(self, path):
        checkpoint = torch.load(path)
        self.start_epoch, self.step = checkpoint["epoch"] + 1, checkpoint["step"]
        self.model.load_state_dict(checkpoint["state_dict"])
        self.optimizer.load_state_dict(checkpoint["optimizer"])

    def train(self, train, dev):
        os.makedirs("checkpoints", exist_ok=True)
        for epoch in range(self.start_epoch, self.args.epochs + 1):
            self.model.train()
            for context, question, answer in zip(*(x.split(32) for x in train), strict=True):
                loss = cross_entropy(self.model(context, question), answer)
                self.optimizer.zero_grad()
                loss.backward()
                self.optimizer.step()
                self.step += 1
                if self.args.use_ema:
                    self.ema.update(self.model, self.step)
            exact, dev_loss = self.validate(*dev)
            state = {
                "epoch": epoch,
                "step": self.step,
                "state_dict": self.model.state_dict(),
                "optimizer": self.optimizer.state_dict(),
            }
            torch.save(state, f"checkpoints/checkpoint_epoch{epoch:02}.pth.tar")
        print(f"RESULT {loss.item():.4f} {exact:.4f} {dev_loss:.4f}")

    @torch.no_grad()
    def validate(self, context, question, answer):
        if self.args.use_ema:
            self.ema.swap(self.model)
        scores = self.model.eval()(context, question)
        if self.args.use_ema:
            self.ema.swap(self.model)
        return (scores.argmax(1) == answer).float().mean(), cross_entropy(scores, answer)
