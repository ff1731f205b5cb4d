/* The producer's side of DLPack. */
#pragma once

#include <Python.h>

/* lend(address, owner): a capsule of the DLManagedTensor there, which keeps `owner` alive. */
PyObject *dlcomp_lend(PyObject *module, PyObject *arguments);
