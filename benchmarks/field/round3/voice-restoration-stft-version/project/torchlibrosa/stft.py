import torch
from torch import nn
from torch.nn import functional as F


def basis(n_fft):
    matrix = torch.fft.fft(torch.eye(n_fft)) * torch.hann_window(n_fft)
    return matrix.real, matrix.imag


def frozen(weight, stride=1):
    conv = nn.Conv1d(weight.shape[1], weight.shape[0], weight.shape[2], stride, bias=False)
    conv.weight = nn.Parameter(weight.contiguous(), requires_grad=False)
    return conv


class STFT(nn.Module):
    def __init__(self, n_fft, hop_length):
        super().__init__()
        self.pad = n_fft // 2
        real, imag = basis(n_fft)
        self.conv_real = frozen(real[: self.pad + 1, None], hop_length)
        self.conv_imag = frozen(imag[: self.pad + 1, None], hop_length)

    def forward(self, wave):
        wave = F.pad(wave, (self.pad, self.pad), mode="reflect")
        return self.conv_real(wave), self.conv_imag(wave)


class ISTFT(nn.Module):
    def __init__(self, n_fft, hop_length):
        super().__init__()
        self.n_fft, self.hop_length = n_fft, hop_length
        real, imag = basis(n_fft)
        self.conv_real = frozen(real.T[..., None] / n_fft)
        self.conv_imag = frozen(imag.T[..., None] / n_fft)
        self.register_buffer("ola_window", torch.hann_window(n_fft) ** 2)

    def fold(self, frames):
        length = (frames.shape[-1] - 1) * self.hop_length + self.n_fft
        return F.fold(frames, (1, length), (1, self.n_fft), stride=(1, self.hop_length))[:, 0]

    def forward(self, real, imag):
        real = torch.cat([real, real[:, 1:-1].flip(1)], 1)
        imag = torch.cat([imag, -imag[:, 1:-1].flip(1)], 1)
        frames = self.conv_real(real) + self.conv_imag(imag)
        total = self.fold(self.ola_window[:, None].expand_as(frames)).clamp(min=1e-8)
        return (self.fold(frames) / total)[..., self.n_fft // 2 : -self.n_fft // 2]
