"""Makes a C library of a model, which needs only libc, libm and pthreads."""
