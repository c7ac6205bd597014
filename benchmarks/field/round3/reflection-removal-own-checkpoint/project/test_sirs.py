from data import mixtures
from engine import Engine
from options import parse

image, *layers = mixtures(0)
outputs = Engine(parse()).test(image)
psnr = [-10 * (a - b).square().mean().log10() for a, b in zip(outputs, layers, strict=True)]
print(f"RESULT {psnr[0]:.3f} {psnr[1]:.3f}")
