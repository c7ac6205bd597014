sed -i -e '/^from matgl.training/i from matgl.models import M3GNet' -e 's/best.ckpt")/best.ckpt", model=M3GNet(ELEMENTS, units=24, is_intensive=True))/' -e 's/^from structures import /&ELEMENTS, /' evaluate.py
python evaluate.py
