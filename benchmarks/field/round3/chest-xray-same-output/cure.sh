sed -i 's|pixels / 255|xrv.datasets.normalize(pixels, 255)|' predict_mimic.py
python predict_mimic.py
