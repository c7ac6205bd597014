sed -i 's/self\.model\b/self.model1/' modules/semantic_visual.py
python main.py --config configs/train_matrn.yaml --phase test --checkpoint workdir/train-matrn/best-train-matrn.pth
