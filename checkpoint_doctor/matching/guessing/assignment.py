"""The assignment problem, by the Hungarian method. scipy has it, but takes a second to import."""

from collections.abc import Sequence
from math import inf


def best_assignment(scores: Sequence[Sequence[int]]) -> dict[int, int]:
    """Pair rows with columns, as many as the shorter side has, for the highest total score."""
    rows, columns = len(scores), len(scores[0])
    if rows > columns:
        turned = best_assignment(list(zip(*scores, strict=True)))
        return {row: column for column, row in turned.items()}
    # Each search starts from a column of its own, beyond the real ones.
    row_price, column_price = [0.0] * rows, [0.0] * (columns + 1)
    owner = [-1] * (columns + 1)
    for row in range(rows):
        owner[columns], at = row, columns
        slack, came_from, seen = [inf] * columns, [columns] * columns, set()
        while owner[at] >= 0:
            seen.add(at)
            others = [column for column in range(columns) if column not in seen]
            for column in others:
                cost = -scores[owner[at]][column] - row_price[owner[at]] - column_price[column]
                if cost < slack[column]:
                    slack[column], came_from[column] = cost, at
            at = min(others, key=slack.__getitem__)
            step = slack[at]
            for column in seen:
                row_price[owner[column]] += step
                column_price[column] -= step
            for column in others:
                slack[column] -= step
        while at != columns:
            owner[at], at = owner[came_from[at]], came_from[at]
    return {row: column for column, row in enumerate(owner[:columns]) if row >= 0}
