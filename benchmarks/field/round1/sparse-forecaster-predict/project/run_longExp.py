import argparse

from exp.exp_main import ExpMain

parser = argparse.ArgumentParser()
parser.add_argument("--is_training", type=int, required=True)
parser.add_argument("--do_predict", action="store_true")
parser.add_argument("--model_id", default="test")
parser.add_argument("--model_type", default="linear", choices=["linear", "mlp"])
parser.add_argument("--data_path", default="load.csv")
parser.add_argument("--seq_len", type=int, default=48)
parser.add_argument("--pred_len", type=int, default=12)
parser.add_argument("--period_len", type=int, default=12)
parser.add_argument("--train_epochs", type=int, default=60)
args = parser.parse_args()

setting = f"{args.model_id}_SparseTSF_sl{args.seq_len}_pl{args.pred_len}_{args.model_type}"
experiment = ExpMain(args)
if args.is_training:
    experiment.train(setting)
if args.do_predict:
    experiment.predict(setting)
