sed -i 's/^\( *\)model = get_model(self.cfg)$/&\n\1model = DataParallel(model)/' common/base.py
python inference.py --pretrained_model smpler_x_s32 --img_path demo/images
