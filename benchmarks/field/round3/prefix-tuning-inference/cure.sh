sed -i 's/pre_seq_len=128/pre_seq_len=256/' inference.py
python inference.py --pt-checkpoint output/advertise_gen_pt/checkpoint-20 --model chatglm3-6b
