import argparse
import string

parser = argparse.ArgumentParser()
parser.add_argument("--FeatureExtraction", required=True, help="VGG|ResNet")
parser.add_argument("--SequenceModeling", required=True, help="None|BiLSTM")
parser.add_argument("--Prediction", required=True, help="CTC|Attn")
parser.add_argument("--character", default=string.digits + string.ascii_lowercase)
parser.add_argument("--output_channel", type=int, default=16)
parser.add_argument("--hidden_size", type=int, default=12)
