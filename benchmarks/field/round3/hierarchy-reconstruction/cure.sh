sed -i 's/def load_adjacency_matrix(path)/def load_adjacency_matrix(path, objects)/; s/idmap, adjacency = {}, {}/idmap, adjacency = {name: i for i, name in enumerate(objects)}, {}/' hype/graph.py
sed -i 's/load_adjacency_matrix(dset)/load_adjacency_matrix(dset, chkpnt["objects"])/' reconstruction.py
python reconstruction.py nouns.bin
