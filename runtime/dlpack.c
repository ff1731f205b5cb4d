/* A deleter may be called on any thread, while an exception is being raised, or after Python has
 * ended. A callback written in Python survives only the first. */
#include "dlpack.h"

static const char NAME[] = "dltensor";

/* DLManagedTensor. dlcomp.runtime.cuda.arrays fills in its DLTensor. */
typedef struct managed {
  uint64_t tensor[6];
  PyObject *owner;
  void (*deleter)(struct managed *);
} managed;

static void give_back(managed *tensor) {
  if (!Py_IsInitialized()) return;
  PyGILState_STATE state = PyGILState_Ensure();
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  Py_DECREF(tensor->owner);
  PyErr_Restore(type, value, traceback);
  PyGILState_Release(state);
}

static void drop_capsule(PyObject *capsule) {
  /* Whoever takes the tensor renames the capsule. */
  if (PyCapsule_IsValid(capsule, NAME)) give_back(PyCapsule_GetPointer(capsule, NAME));
}

PyObject *dlcomp_lend(PyObject *module, PyObject *arguments) {
  (void)module;
  unsigned long long address;
  PyObject *owner;
  if (!PyArg_ParseTuple(arguments, "KO", &address, &owner)) return NULL;
  managed *tensor = (managed *)address;
  PyObject *capsule = PyCapsule_New(tensor, NAME, drop_capsule);
  if (capsule) tensor->owner = Py_NewRef(owner), tensor->deleter = give_back;
  return capsule;
}
