"""SAM 2's network for single pictures, on the weights that transformers' `Sam2Model` reads.

That class is what the tests compare it with. It takes seconds to import and, on a CPU, half as long again to
run: it computes each attention twice, projects the windows' padding, and moves channels back and forth.
"""
