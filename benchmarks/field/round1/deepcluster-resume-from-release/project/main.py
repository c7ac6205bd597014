import argparse
import os

import torch
from clustering import kmeans
from networks import WIDTHS, Net


def main(args):
    torch.manual_seed(args.seed)
    images = torch.rand(32, 3, 16, 16)
    model = Net(args.arch, args.sobel)
    optimizer = torch.optim.SGD(model.parameters(), args.lr, momentum=0.9, weight_decay=1e-5)
    if args.resume:
        checkpoint = torch.load(args.resume, map_location="cpu")
        args.start_epoch = checkpoint["epoch"]
        model.load_state_dict(checkpoint["state_dict"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        print(f"Resumed at epoch {args.start_epoch}")
    os.makedirs(args.exp, exist_ok=True)
    for epoch in range(args.start_epoch, args.epochs):
        with torch.no_grad():
            labels = kmeans(model.eval()(images), args.nmb_cluster)
        top_layer = torch.nn.Linear(24, args.nmb_cluster)
        model.train()
        for batch in torch.arange(32).chunk(2):
            loss = torch.nn.functional.cross_entropy(top_layer(model(images[batch])), labels[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        state = {
            "epoch": epoch + 1,
            "arch": args.arch,
            "state_dict": model.state_dict(),
            "optimizer": optimizer.state_dict(),
        }
        torch.save(state, os.path.join(args.exp, "checkpoint.pth.tar"))
    features = model.eval()(images)
    print(f"RESULT {loss:.4f} {features.sum():.4f} {features.max():.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--arch", choices=WIDTHS, default="alexnet")
    parser.add_argument("--sobel", action="store_true")
    parser.add_argument("--nmb_cluster", type=int, default=4)
    parser.add_argument("--lr", type=float, default=0.05)
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--start_epoch", type=int, default=0)
    parser.add_argument("--resume", default="")
    parser.add_argument("--seed", type=int, default=31)
    parser.add_argument("--exp", default="exp")
    main(parser.parse_args())
