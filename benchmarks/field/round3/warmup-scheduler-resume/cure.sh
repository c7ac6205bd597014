cat >> warmup_scheduler/scheduler.py <<'END'

    def load_state_dict(self, state_dict):
        super().load_state_dict(state_dict)
        self.after_scheduler.optimizer = self.optimizer
END
python train.py --resume checkpoints/epoch_08.pth
