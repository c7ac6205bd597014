sh bench/dlrm_s_criteo_terabyte.sh "--data-sub-sample-rate=0.875 --inference-only --load-model=tb0875_10M.pt"
