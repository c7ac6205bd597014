from yolox.exp import Exp as Base


class Exp(Base):
    def __init__(self):
        super().__init__()
        self.depth, self.width = 0.33, 0.5
        self.data_dir = "datasets/coco128"
        self.num_classes = 71
