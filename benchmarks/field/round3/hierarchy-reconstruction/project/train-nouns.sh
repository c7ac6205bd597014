python embed.py -dset wordnet/noun_closure.csv -checkpoint nouns.bin -manifold poincare -dim 10 -epochs 150
