sed -i 's/^\( *\)self.resume(args.resume)/&\n\1self.ema.register(self.model)/' trainer.py
python QANet_main.py --use_ema --epochs 11 --resume checkpoints/checkpoint_epoch10.pth.tar
