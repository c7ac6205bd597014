def euclidean(u, v):
    return (u - v).square().sum(-1)


def poincare(u, v):
    room = (1 - u.square().sum(-1)) * (1 - v.square().sum(-1))
    return (1 + 1e-5 + 2 * euclidean(u, v) / room).acosh()


MANIFOLDS = {"euclidean": euclidean, "poincare": poincare}
