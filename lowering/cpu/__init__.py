"""From bufferized kernels to object code for a CPU."""
