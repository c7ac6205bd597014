git checkout -q 0.22.0
python forecast.py
