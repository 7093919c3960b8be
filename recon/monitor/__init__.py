"""Showing how a run goes: the terminal, TensorBoard and the report."""
