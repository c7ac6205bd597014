sed -i 's/^import torch$/import pickle\n&/; s|^label2id = .*|label2id = pickle.load(open("model/clue/label2id.pkl", "rb"))|' predict.py
python predict.py
