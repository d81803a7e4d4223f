"""Everything that touches the outside world: the terminal, files, the network and Python modules.

Errors raised here have no origin. The caller adds the place in the program.
"""
