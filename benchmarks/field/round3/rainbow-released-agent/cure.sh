python main.py --game pong --evaluate --model pong.pth --architecture data-efficient --hidden-size 32
