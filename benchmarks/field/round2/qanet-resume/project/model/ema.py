class EMA:
    def __init__(self, decay):
        self.decay, self.shadow = decay, {}

    def register(self, model):
        self.shadow = {name: p.detach().clone() for name, p in model.named_parameters()}

    def update(self, model, step):
        decay = min(self.decay, (step + 1) / (step + 10))
        for name, p in model.named_parameters():
            self.shadow[name].lerp_(p.detach(), 1 - decay)

    def swap(self, model):
        for name, p in model.named_parameters():
            p.data, self.shadow[name] = self.shadow[name], p.data
