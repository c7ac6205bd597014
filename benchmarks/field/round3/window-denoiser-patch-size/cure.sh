python test.py --arch Uformer --embed_dim 4 --weights log/Uformer_sidd/models/model_best.pth --train_ps 64
