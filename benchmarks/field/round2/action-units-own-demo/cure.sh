sed -i -e '/^from PIL/a from utils import load_state_dict' -e 's/^net.load_state_dict.*/load_state_dict(net, WEIGHTS)/' my_demo.py
python my_demo.py face.png
