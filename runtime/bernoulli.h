/* Draws dropout's masks from the state of a Mersenne Twister, many words at a time. */
#pragma once

#include <Python.h>

/* bernoulli(words, used, threshold, mask) -> used */
PyObject *dlcomp_bernoulli(PyObject *module, PyObject *arguments);
