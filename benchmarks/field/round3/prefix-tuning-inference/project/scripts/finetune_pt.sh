PRE_SEQ_LEN=256
LR=2e-2
python finetune.py --model_name_or_path chatglm3-6b --train_file formatted_data/advertise_gen.jsonl \
    --output_dir output/advertise_gen_pt --max_steps 20 --learning_rate $LR --pre_seq_len $PRE_SEQ_LEN
