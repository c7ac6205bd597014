"""Works out, from order, shape and name, which tensors are the same in another arrangement."""
