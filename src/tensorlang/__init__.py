"""Tensorlang: a differentiable language for neural networks and simulations."""
