sed -i -E 's/=(params\["anchors_[a-z]+"\])/=eval(\1)/' efficientdet_test.py
python efficientdet_test.py
