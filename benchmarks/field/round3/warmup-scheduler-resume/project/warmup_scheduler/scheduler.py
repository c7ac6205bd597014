from torch.optim.lr_scheduler import LRScheduler


class GradualWarmupScheduler(LRScheduler):
    """Raises the rate to its base value over total_epoch epochs, then follows after_scheduler."""

    def __init__(self, optimizer, total_epoch, after_scheduler=None):
        self.total_epoch, self.after_scheduler = total_epoch, after_scheduler
        self.finished = False
        super().__init__(optimizer)

    def get_lr(self):
        share = min(1, (self.last_epoch + 1) / self.total_epoch)
        self.finished = share == 1
        return [lr * share for lr in self.base_lrs]

    def step(self):
        if self.finished and self.after_scheduler:
            self.after_scheduler.step()
            self._last_lr = self.after_scheduler.get_last_lr()
        else:
            super().step()
