sed -i '/optimizer.load_state_dict/d' main.py
python main.py --arch alexnet --sobel --resume models/alexnet/checkpoint.pth.tar --epochs 8 --exp exp
