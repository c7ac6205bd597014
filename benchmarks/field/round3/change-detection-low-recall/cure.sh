sed -i 's/torch.load(args.modelpath), strict=False/{k.replace("_mixing_mask.2._mixing.", "_mixing_mask.2."): v for k, v in torch.load(args.modelpath).items()}/' test_ondata.py
python test_ondata.py --modelpath pretrained_models/whu_best.pth
