from torch import nn


class ResBlock(nn.Module):
    def __init__(self, nch, norm):
        super().__init__()
        layer = {"bnorm": nn.BatchNorm2d, "inorm": nn.InstanceNorm2d}[norm]
        self.resblk = nn.Sequential(nn.Conv2d(nch, nch, 3, padding=1), layer(nch), nn.ReLU())

    def forward(self, x):
        return x + self.resblk(x)


class ResNet(nn.Module):
    def __init__(self, nch_in, nch_out, nch_ker, norm, nblk=2):
        super().__init__()
        self.enc1 = nn.Conv2d(nch_in, nch_ker, 3, padding=1)
        self.res = nn.Sequential(*(ResBlock(nch_ker, norm) for _ in range(nblk)))
        self.dec1 = nn.Conv2d(nch_ker, nch_out, 3, padding=1)

    def forward(self, x):
        return self.dec1(self.res(self.enc1(x)))


def init_net(net, gain=0.02):
    for module in net.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.normal_(module.weight, 0, gain)
            nn.init.zeros_(module.bias)
    return net
