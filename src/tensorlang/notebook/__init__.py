"""Jupyter: a kernel for notebooks in Tensorlang, and a cell magic for notebooks in Python."""
