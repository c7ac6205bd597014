from data import mixtures
from engine import Engine
from options import parse

opt = parse()
engine = Engine(opt)
while engine.epoch < opt.nEpochs:
    engine.train([mixtures(engine.epoch + 1)])
engine.save("latest")
