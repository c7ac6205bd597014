import logging
import os

import torch


def load_network(network, opt, strict=True):
    if opt["path"]["resume_state"] is None:
        return
    path = f"{opt['path']['resume_state']}_{type(network).__name__}.pth"
    if not os.path.exists(path):
        logging.warning("No pretrained model at %s, skipping it", path)
        return
    logging.info("Loading %s", path)
    network.load_state_dict(torch.load(path, map_location="cpu"), strict=strict)


def save_network(network, optimizer, directory, epoch):
    directory.mkdir(exist_ok=True)
    torch.save(network.state_dict(), directory / f"{epoch}_{type(network).__name__}.pth")
    torch.save(
        {"epoch": epoch, "optimizers": [optimizer.state_dict()]}, directory / f"{epoch}.state"
    )
