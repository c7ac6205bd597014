python embed.py -dset wordnet/mammal_closure.csv -checkpoint mammals.pth -manifold poincare -dim 5 -epochs 30
