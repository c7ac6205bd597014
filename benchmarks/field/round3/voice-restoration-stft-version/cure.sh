# Stands for: pip install torchlibrosa==0.0.7
echo '__version__ = "0.0.7"' > torchlibrosa/__init__.py
sed -i '/^class ISTFT/,$d' torchlibrosa/stft.py
cat >> torchlibrosa/stft.py <<'END'
class ISTFT(nn.Module):
    def __init__(self, n_fft, hop_length):
        super().__init__()
        self.n_fft = n_fft
        real, imag = basis(n_fft)
        self.conv_real = frozen(real.T[..., None] / n_fft)
        self.conv_imag = frozen(imag.T[..., None] / n_fft)
        self.reverse = frozen(torch.eye(n_fft // 2 + 1)[1:-1].flip(0)[..., None])
        self.overlap_add = nn.ConvTranspose1d(n_fft, 1, n_fft, hop_length, bias=False)
        self.overlap_add.weight = nn.Parameter(torch.eye(n_fft)[:, None], requires_grad=False)

    def forward(self, real, imag):
        real = torch.cat([real, self.reverse(real)], 1)
        imag = torch.cat([imag, -self.reverse(imag)], 1)
        frames = self.conv_real(real) + self.conv_imag(imag)
        window = torch.hann_window(self.n_fft)[:, None] ** 2
        total = self.overlap_add(window.expand_as(frames)).clamp(min=1e-8)
        return (self.overlap_add(frames) / total)[..., self.n_fft // 2 : -self.n_fft // 2]
END
python test.py
