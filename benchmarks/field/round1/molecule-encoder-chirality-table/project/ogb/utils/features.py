allowable_features = {
    "atomic_num": [*range(1, 119), "misc"],
    "chirality": ["CHI_UNSPECIFIED", "CHI_CW", "CHI_CCW", "CHI_OTHER", "misc"],
    "degree": [*range(11), "misc"],
    "is_aromatic": [False, True],
}


def get_atom_feature_dims():
    return [len(values) for values in allowable_features.values()]
