import os

import torch
from dataset import blind_spots, noisy_images
from model import ResNet, init_net
from PIL import Image


class Train:
    def __init__(self, args):
        self.args = args
        self.dir_chck = os.path.join(args.dir_checkpoint, args.scope, args.name_data)
        self.netG = init_net(ResNet(3, 3, args.nch_ker, args.norm))

    def save(self, optimG, epoch):
        os.makedirs(self.dir_chck, exist_ok=True)
        state = {"netG": self.netG.state_dict(), "optimG": optimG.state_dict()}
        torch.save(state, f"{self.dir_chck}/model_epoch{epoch:04}.pth")

    def load(self, optimG=None):
        if not os.path.exists(self.dir_chck) or not os.listdir(self.dir_chck):
            return 0
        name = max(os.listdir(self.dir_chck))
        epoch = int(name.removeprefix("model_epoch").removesuffix(".pth"))
        state = torch.load(f"{self.dir_chck}/{name}")
        self.netG.load_state_dict(state["netG"])
        if optimG:
            optimG.load_state_dict(state["optimG"])
        print(f"Loaded the network of epoch {epoch}")
        return epoch

    def train(self):
        optimG = torch.optim.Adam(self.netG.parameters(), self.args.lr_G)
        start = self.load(optimG) if self.args.train_continue == "on" else 0
        for epoch in range(start + 1, self.args.num_epoch + 1):
            label, _ = noisy_images(epoch)
            masked, mask = blind_spots(label)
            optimG.zero_grad()
            (self.netG(masked) - label)[mask].abs().mean().backward()
            optimG.step()
            if epoch % self.args.num_freq_save == 0:
                self.save(optimG, epoch)

    @torch.no_grad()
    def test(self):
        self.load()
        self.netG.eval()
        noisy, clean = noisy_images(0)
        output = self.netG(noisy).clamp(-1, 1)
        folder = os.path.join(self.args.dir_result, self.args.scope, self.args.name_data)
        os.makedirs(folder, exist_ok=True)
        for number, image in enumerate((127.5 * (output + 1)).byte().movedim(1, 3)):
            Image.fromarray(image.numpy()).save(f"{folder}/{number:04}-output.png")
        print(f"RESULT {(output - clean).abs().mean():.4f} {output.std():.4f}")
