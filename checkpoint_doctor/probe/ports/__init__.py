"""Finds how one model's weights must be arranged to give equal outputs in another.

The old model runs once, with random weights, and each use of a weight is kept with a mark of its
input (`trace`). The new model then runs, and gets each weight when it first needs it (`attempt`):
its input is right already, so its partners are the old uses with the same mark (`options`). A wrong
choice shows when no later input matches, and others are tried, the likeliest first (`search`).
"""
