"""Where the work runs: the device, its threads and torchrun's processes."""
