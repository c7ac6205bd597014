"""The zip container.

`zipfile` will not do: it cannot write torch's aligned layout, cannot read a file that lost its
directory, and accepts archives that torch's reader refuses.
"""
