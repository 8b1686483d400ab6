"""The command line: parse, call, print.

Commands import what they call inside their bodies, so that `--help` needs no torch or dask.
"""
