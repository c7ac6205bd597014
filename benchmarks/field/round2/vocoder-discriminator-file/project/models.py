from torch import nn
from torch.nn.functional import leaky_relu
from torch.nn.utils import weight_norm


class Generator(nn.Module):
    def __init__(self, h):
        super().__init__()
        width = h["upsample_initial_channel"]
        self.conv_pre = weight_norm(nn.Conv1d(h["num_mels"], width, 3, padding=1))
        self.ups, self.resblocks = nn.ModuleList(), nn.ModuleList()
        for rate in h["upsample_rates"]:
            self.ups.append(weight_norm(nn.ConvTranspose1d(width, width // 2, rate, rate)))
            width //= 2
            convs = [nn.Conv1d(width, width, 3, dilation=d, padding=d) for d in h["dilations"]]
            self.resblocks.append(nn.ModuleList(map(weight_norm, convs)))
        self.conv_post = weight_norm(nn.Conv1d(width, 1, 3, padding=1))

    def forward(self, mel):
        x = self.conv_pre(mel)
        for up, block in zip(self.ups, self.resblocks, strict=True):
            x = up(leaky_relu(x, 0.1))
            for conv in block:
                x = x + conv(leaky_relu(x, 0.1))
        return self.conv_post(x).tanh()


def discriminator():
    return nn.Sequential(
        nn.Conv1d(1, 64, 9, 4),
        nn.LeakyReLU(0.1),
        nn.Conv1d(64, 32, 5),
        nn.LeakyReLU(0.1),
        nn.Conv1d(32, 1, 3),
    )
