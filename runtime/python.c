/* dlcomp.runtime._native: loads a model's library and runs it on NumPy arrays. */
#define PY_SSIZE_T_CLEAN
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <Python.h>
#include <dlfcn.h>
#include <numpy/arrayobject.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "affinity.h"
#include "bernoulli.h"
#include "context.h"
#include "cpu.h"
#include "dlpack.h"
#include "launches.h"
#include "machine.h"
#include "pool.h"

_Static_assert(sizeof(npy_intp) == sizeof(int64_t), "shapes are shared with NumPy");

/* In `sizes`, any size will do for ANY_SIZE; SAME_AS - i asks for the size of the i-th axis. */
enum { ANY_SIZE = -1, SAME_AS = -2 };

static PyObject *Fault;

/* All that one call needs, kept for the next. */
typedef struct call {
  struct call *next;
  dlcomp_context *context;
  PyThreadState *thread;
  PyObject *watch; /* borrowed: None, or a function that raises to stop the run */
  PyObject *donated; /* borrowed: NULL, or the list of the inputs */
  PyObject *offload; /* borrowed from the Executable */
  dlcomp_input *inputs;
  int64_t *sizes;
  dlcomp_output *outputs;
  dlcomp_destination *destinations;
} call;

typedef struct {
  PyObject_HEAD
  dlcomp_model model;
  void *library;
  Py_buffer weights;
  Py_buffer ranks, sizes; /* int64: of each input, and of all the inputs' axes in a row */
  Py_buffer is_state;     /* a byte for each input */
  PyObject *input_types, *output_types;
  PyObject *offload; /* NULL, or a function of bytes */
  call *idle_calls; /* guarded by the GIL */
} Executable;

static bool python_raised(void *host) {
  call *running = host;
  /* Only the main thread handles signals, so no other need wait for the GIL. */
  if (running->watch == Py_None && syscall(SYS_gettid) != getpid()) return false;
  PyEval_RestoreThread(running->thread);
  bool raised = PyErr_CheckSignals() < 0;
  if (!raised && running->watch != Py_None) {
    PyObject *result = PyObject_CallNoArgs(running->watch);
    raised = !result;
    Py_XDECREF(result);
  }
  running->thread = PyEval_SaveThread();
  return raised;
}

static void drop_input(void *host, int64_t input) {
  call *running = host;
  if (!running->donated) return;
  PyEval_RestoreThread(running->thread);
  PyList_SetItem(running->donated, input, Py_NewRef(Py_None));
  running->thread = PyEval_SaveThread();
}

static call *take_call(Executable *self) {
  call *taken = self->idle_calls;
  if (taken) {
    self->idle_calls = taken->next;
    return taken;
  }
  Py_ssize_t inputs = PyTuple_Size(self->input_types), outputs = self->model.output_count;
  taken = malloc(sizeof(call) + inputs * sizeof(dlcomp_input) +
                 outputs * (sizeof(dlcomp_output) + sizeof(dlcomp_destination)) + self->sizes.len);
  if (!taken || !(taken->context = dlcomp_context_new(&self->model, python_raised, taken))) {
    free(taken);
    return NULL;
  }
  taken->donated = NULL;
  taken->offload = self->offload;
  taken->inputs = (dlcomp_input *)(taken + 1);
  taken->outputs = (dlcomp_output *)(taken->inputs + inputs);
  taken->destinations = (dlcomp_destination *)(taken->outputs + outputs);
  taken->sizes = (int64_t *)(taken->destinations + outputs);
  return taken;
}

/* Whether the generated code may write into that array, and so change no other. */
static bool can_update(PyObject *const *arrays, Py_ssize_t count, Py_ssize_t state) {
  PyArrayObject *array = (PyArrayObject *)arrays[state];
  uintptr_t start = (uintptr_t)PyArray_DATA(array), end = start + PyArray_NBYTES(array);
  for (Py_ssize_t i = 0; i < count && start < end; i++) {
    PyArrayObject *other = (PyArrayObject *)arrays[i];
    uintptr_t at = (uintptr_t)PyArray_DATA(other);
    if (i != state && at < end && PyArray_SIZE(other) && start < at + PyArray_NBYTES(other))
      return false;
  }
  return PyArray_ISWRITEABLE(array);
}

/* False unless every argument is an array that the generated code can use as it is. */
static bool bind_inputs(Executable *self, call *into, PyObject *const *arrays, Py_ssize_t count) {
  if (count != PyTuple_Size(self->input_types)) return false;
  const int64_t *ranks = self->ranks.buf, *wanted = self->sizes.buf;
  int64_t *sizes = into->sizes;
  for (Py_ssize_t i = 0; i < count; i++) {
    PyArrayObject *array = (PyArrayObject *)arrays[i];
    PyArray_Descr *type = (PyArray_Descr *)PyTuple_GetItem(self->input_types, i);
    if (!PyArray_CheckExact(arrays[i]) || !PyArray_ISCARRAY_RO(array) ||
        PyArray_NDIM(array) != ranks[i] || !PyArray_EquivTypes(PyArray_DESCR(array), type))
      return false;
    into->inputs[i] = (dlcomp_input){PyArray_DATA(array), sizes};
    for (int axis = 0; axis < ranks[i]; axis++, wanted++, sizes++) {
      *sizes = PyArray_DIM(array, axis);
      if (*wanted == ANY_SIZE) continue;
      if (*sizes != (*wanted >= 0 ? *wanted : into->sizes[SAME_AS - *wanted])) return false;
    }
  }
  for (Py_ssize_t i = 0; i < count; i++)
    if (((const char *)self->is_state.buf)[i] && !can_update(arrays, count, i)) return false;
  return true;
}

static bool overlaps(dlcomp_destination own, const void *data, int64_t bytes) {
  uintptr_t start = (uintptr_t)own.data, at = (uintptr_t)data;
  return at < start + own.bytes && start < at + bytes;
}

/* Offers each of `out` that the code can write as it is, and without changing another array. */
static void bind_destinations(Executable *self, call *into, PyObject *out, PyObject *const *inputs,
                              Py_ssize_t input_count) {
  for (Py_ssize_t i = 0; i < self->model.output_count; i++) {
    PyArrayObject *array = (PyArrayObject *)PyTuple_GetItem(out, i);
    PyArray_Descr *type = (PyArray_Descr *)PyTuple_GetItem(self->output_types, i);
    bool fits = PyArray_CheckExact((PyObject *)array) && PyArray_ISCARRAY(array) &&
                PyArray_EquivTypes(PyArray_DESCR(array), type);
    dlcomp_destination own = {fits ? PyArray_DATA(array) : NULL, fits ? PyArray_NBYTES(array) : 0};
    for (Py_ssize_t j = 0; j < input_count; j++) {
      PyArrayObject *input = (PyArrayObject *)inputs[j];
      fits &= !overlaps(own, PyArray_DATA(input), PyArray_NBYTES(input));
    }
    for (Py_ssize_t j = 0; j < i; j++)
      fits &= !overlaps(own, into->destinations[j].data, into->destinations[j].bytes);
    into->destinations[i] = fits ? own : (dlcomp_destination){0};
  }
}

static void free_owned(PyObject *owner) { dlcomp_free_output(PyCapsule_GetPointer(owner, NULL)); }

/* Takes the output's memory, even if it fails. */
static PyObject *wrap_output(dlcomp_output *output, PyArray_Descr *type) {
  if (!output->data || output->element_bytes != PyDataType_ELSIZE(type)) {
    dlcomp_free_output(output->data);
    return PyErr_Format(PyExc_SystemError, "the compiled model gave no output of type %S", type);
  }
  PyObject *owner = PyCapsule_New(output->data, NULL, free_owned);
  if (!owner) {
    dlcomp_free_output(output->data);
    return NULL;
  }
  Py_INCREF(type);
  PyObject *array = PyArray_NewFromDescr(&PyArray_Type, type, (int)output->rank,
                                         (npy_intp *)output->shape, NULL, output->data,
                                         NPY_ARRAY_CARRAY, NULL);
  if (!array) Py_DECREF(owner);
  else if (PyArray_SetBaseObject((PyArrayObject *)array, owner) < 0) Py_CLEAR(array);
  return array;
}

static PyObject *in_shape_of(const dlcomp_output *output, PyObject *destination) {
  PyArray_Dims shape = {(npy_intp *)output->shape, (int)output->rank};
  return PyArray_Newshape((PyArrayObject *)destination, &shape, NPY_CORDER);
}

static PyObject *wrap_outputs(Executable *self, call *ended, PyObject *out) {
  dlcomp_output *outputs = ended->outputs;
  PyObject *arrays = PyTuple_New(self->model.output_count);
  for (Py_ssize_t i = 0; i < self->model.output_count; i++) {
    bool is_in_out = out && outputs[i].data && outputs[i].data == ended->destinations[i].data;
    if (!arrays) {
      if (!is_in_out) dlcomp_free_output(outputs[i].data);
      continue;
    }
    PyArray_Descr *type = (PyArray_Descr *)PyTuple_GetItem(self->output_types, i);
    PyObject *array = is_in_out ? in_shape_of(&outputs[i], PyTuple_GetItem(out, i))
                                : wrap_output(&outputs[i], type);
    if (array) PyTuple_SetItem(arrays, i, array);
    else Py_CLEAR(arrays);
  }
  return arrays;
}

static PyObject *raise_fault(const dlcomp_fault *fault) {
  if (fault->status == DLCOMP_INTERRUPTED) return NULL; /* an exception is set already */
  PyObject *arguments = Py_BuildValue(
      "NLN", PyBool_FromLong(fault->status == DLCOMP_OUT_OF_MEMORY), (long long)fault->site,
      PyArray_IntTupleFromIntp((int)fault->count, (const npy_intp *)fault->values));
  if (arguments) PyErr_SetObject(Fault, arguments);
  Py_XDECREF(arguments);
  return NULL;
}

static const dlcomp_fault *run_unlocked(call *running, PyObject *watch, const dlcomp_input *inputs) {
  running->watch = watch;
  running->thread = PyEval_SaveThread();
  const dlcomp_fault *fault = dlcomp_run(running->context, inputs, running->outputs);
  PyEval_RestoreThread(running->thread);
  return fault;
}

static PyObject *run_on_arrays(Executable *self, PyObject *watch, PyObject *const *arrays,
                               Py_ssize_t count, PyObject *donated, PyObject *out) {
  call *running = take_call(self);
  if (!running) return PyErr_NoMemory();
  PyObject *result;
  if (bind_inputs(self, running, arrays, count)) {
    running->donated = donated;
    if (out) bind_destinations(self, running, out, arrays, count);
    dlcomp_context_set_destinations(running->context, out ? running->destinations : NULL);
    const dlcomp_fault *fault = run_unlocked(running, watch, running->inputs);
    running->donated = NULL;
    result = fault ? raise_fault(fault) : wrap_outputs(self, running, out);
  } else {
    result = Py_NewRef(Py_None);
  }
  running->next = self->idle_calls;
  self->idle_calls = running;
  return result;
}

static PyObject *executable_run(PyObject *object, PyObject *const *arguments, Py_ssize_t count) {
  if (count < 1) return PyErr_Format(PyExc_TypeError, "run takes a watch, then the inputs");
  return run_on_arrays((Executable *)object, arguments[0], arguments + 1, count - 1, NULL, NULL);
}

static PyObject *executable_run_into(PyObject *object, PyObject *const *given, Py_ssize_t count) {
  Executable *self = (Executable *)object;
  if (count < 2 || !PyTuple_CheckExact(given[1]) ||
      PyTuple_Size(given[1]) != self->model.output_count)
    return PyErr_Format(PyExc_TypeError, "it takes a watch, the destinations, then the inputs");
  return run_on_arrays(self, given[0], given + 2, count - 2, NULL, given[1]);
}

static PyObject *executable_run_donating(PyObject *object, PyObject *inputs) {
  if (!PyList_CheckExact(inputs)) return PyErr_Format(PyExc_TypeError, "it takes a list");
  Py_ssize_t count = PyList_Size(inputs);
  PyObject **items = PyMem_Calloc(count, sizeof *items);
  if (!items) return PyErr_NoMemory();
  for (Py_ssize_t i = 0; i < count; i++) items[i] = PyList_GetItem(inputs, i);
  PyObject *outputs = run_on_arrays((Executable *)object, Py_None, items, count, inputs, NULL);
  PyMem_Free(items);
  return outputs;
}

static PyObject *executable_run_on_device(PyObject *object, PyObject *arguments) {
  Executable *self = (Executable *)object;
  PyObject *watch;
  unsigned long long device, inputs;
  long long memory;
  if (!PyArg_ParseTuple(arguments, "OKLK", &watch, &device, &memory, &inputs)) return NULL;
  call *running = take_call(self);
  if (!running) return PyErr_NoMemory();
  dlcomp_device_restart((dlcomp_device *)device);
  dlcomp_context_set_device(running->context, (void *)device, memory);
  const dlcomp_fault *fault = run_unlocked(running, watch, (const dlcomp_input *)inputs);
  PyObject *result = fault ? raise_fault(fault) : Py_NewRef(Py_None);
  running->next = self->idle_calls;
  self->idle_calls = running;
  return result;
}

static PyObject *executable_share_openmp_threads(PyObject *object, PyObject *Py_UNUSED(arguments)) {
  static dlcomp_team team;
  *(void **)&team.parallel = dlsym(RTLD_DEFAULT, "GOMP_parallel");
  *(void **)&team.max_threads = dlsym(RTLD_DEFAULT, "omp_get_max_threads");
  *(void **)&team.thread_number = dlsym(RTLD_DEFAULT, "omp_get_thread_num");
  if (team.parallel && team.max_threads && team.thread_number)
    ((Executable *)object)->model.team = &team;
  Py_RETURN_NONE;
}

static PyObject *executable_be_frugal(PyObject *object, PyObject *Py_UNUSED(arguments)) {
  ((Executable *)object)->model.is_frugal = true;
  Py_RETURN_NONE;
}

static bool offload_raised(void *host, int64_t count, const int64_t *words) {
  call *running = host;
  PyEval_RestoreThread(running->thread);
  PyObject *bytes = PyBytes_FromStringAndSize((const char *)words, count * sizeof *words);
  PyObject *result = bytes ? PyObject_CallFunctionObjArgs(running->offload, bytes, NULL) : NULL;
  bool raised = !result;
  Py_XDECREF(bytes);
  Py_XDECREF(result);
  running->thread = PyEval_SaveThread();
  return raised;
}

static PyObject *executable_offload_to(PyObject *object, PyObject *function) {
  Executable *self = (Executable *)object;
  if (self->offload || self->idle_calls) return PyErr_Format(PyExc_RuntimeError, "it is too late");
  self->offload = Py_NewRef(function);
  self->model.offload = offload_raised;
  Py_RETURN_NONE;
}

static PyObject *executable_notes(PyObject *object, PyObject *Py_UNUSED(arguments)) {
  call *last = ((Executable *)object)->idle_calls;
  int64_t count = 0;
  const dlcomp_note *notes = last ? dlcomp_notes(last->context, &count) : NULL;
  return PyBytes_FromStringAndSize((const char *)notes, count * sizeof *notes);
}

static PyObject *executable_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
  (void)keywords;
  Executable *self = (Executable *)PyType_GenericAlloc(type, 0);
  if (!self) return NULL;
  const char *path, *symbol;
  PyObject *input_types, *output_types;
  if (!PyArg_ParseTuple(arguments, "ssy*O!y*y*y*O!i", &path, &symbol, &self->weights, &PyTuple_Type,
                        &input_types, &self->ranks, &self->sizes, &self->is_state, &PyTuple_Type,
                        &output_types, &self->model.threads)) {
    Py_DECREF(self);
    return NULL;
  }
  self->input_types = Py_NewRef(input_types);
  self->output_types = Py_NewRef(output_types);
  self->model.done_with = drop_input;
  self->model.weights = self->weights.buf;
  self->model.output_count = PyTuple_Size(output_types);
  self->model.memory_limit = dlcomp_available_memory("");
  if (!(self->library = dlopen(path, RTLD_NOW | RTLD_LOCAL)) ||
      !(self->model.entry = (dlcomp_entry *)dlsym(self->library, symbol))) {
    PyErr_SetString(PyExc_OSError, dlerror());
    Py_CLEAR(self);
  }
  return (PyObject *)self;
}

static void executable_dealloc(PyObject *object) {
  Executable *self = (Executable *)object;
  for (call *idle; (idle = self->idle_calls); free(idle)) {
    self->idle_calls = idle->next;
    dlcomp_context_free(idle->context);
  }
  if (self->library) dlclose(self->library);
  PyBuffer_Release(&self->weights);
  PyBuffer_Release(&self->ranks);
  PyBuffer_Release(&self->sizes);
  PyBuffer_Release(&self->is_state);
  Py_XDECREF(self->input_types);
  Py_XDECREF(self->output_types);
  Py_XDECREF(self->offload);
  PyObject *type = (PyObject *)Py_TYPE(object);
  PyObject_Free(self);
  Py_DECREF(type);
}

static PyMethodDef executable_methods[] = {
    {"run", (PyCFunction)(void *)executable_run, METH_FASTCALL, NULL},
    {"run_into", (PyCFunction)(void *)executable_run_into, METH_FASTCALL, NULL},
    {"run_donating", executable_run_donating, METH_O, NULL},
    {"run_on_device", executable_run_on_device, METH_VARARGS, NULL},
    {"offload_to", executable_offload_to, METH_O, NULL},
    {"share_openmp_threads", executable_share_openmp_threads, METH_NOARGS, NULL},
    {"be_frugal", executable_be_frugal, METH_NOARGS, NULL},
    {"notes", executable_notes, METH_NOARGS, NULL},
    {0}};

static PyType_Spec executable_spec = {
    .name = "dlcomp.runtime._native.Executable",
    .basicsize = sizeof(Executable),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = (PyType_Slot[]){{Py_tp_new, executable_new},
                             {Py_tp_dealloc, executable_dealloc},
                             {Py_tp_methods, executable_methods},
                             {0}},
};

static PyObject *available_cpus(PyObject *module, PyObject *arguments) {
  (void)module;
  const char *root = "";
  if (!PyArg_ParseTuple(arguments, "|s", &root)) return NULL;
  return PyLong_FromLong(dlcomp_available_cpus(root));
}

static PyObject *process_cpus(PyObject *module, PyObject *Py_UNUSED(arguments)) {
  (void)module;
  dlcomp_cpus cpus = dlcomp_process_cpus(0);
  npy_intp numbers[DLCOMP_MAX_CPUS], count = 0;
  for (int cpu = 0; cpu < DLCOMP_MAX_CPUS; cpu++)
    if (CPU_ISSET_S(cpu, sizeof cpus, cpus.sets)) numbers[count++] = cpu;
  return PyArray_IntTupleFromIntp((int)count, numbers);
}

static PyObject *available_memory(PyObject *module, PyObject *arguments) {
  (void)module;
  const char *root = "";
  if (!PyArg_ParseTuple(arguments, "|s", &root)) return NULL;
  return PyLong_FromLongLong(dlcomp_available_memory(root));
}

static PyObject *cpu_has(PyObject *module, PyObject *feature) {
  (void)module;
  const char *name = PyUnicode_AsUTF8AndSize(feature, NULL);
  return name ? PyBool_FromLong(dlcomp_cpu_has(name)) : NULL;
}

static PyObject *free_launches(PyObject *module, PyObject *address) {
  (void)module;
  dlcomp_device *device = PyLong_AsVoidPtr(address);
  if (!device) return NULL;
  dlcomp_launches_free(device);
  Py_RETURN_NONE;
}

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "dlcomp.runtime._native",
    .m_size = -1,
    .m_methods = (PyMethodDef[]){{"available_cpus", available_cpus, METH_VARARGS, NULL},
                                 {"available_memory", available_memory, METH_VARARGS, NULL},
                                 {"process_cpus", process_cpus, METH_NOARGS, NULL},
                                 {"lend", dlcomp_lend, METH_VARARGS, NULL},
                                 {"free_launches", free_launches, METH_O, NULL},
                                 {"cpu_has", cpu_has, METH_O, NULL},
                                 {"bernoulli", dlcomp_bernoulli, METH_VARARGS, NULL},
                                 {0}},
};

PyMODINIT_FUNC PyInit__native(void) {
  import_array();
  /* Python loads extensions privately, but a model's library must find dlcomp_rt_* in this one. */
  Dl_info self;
  if (!dladdr(&definition, &self) || !dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL))
    return PyErr_Format(PyExc_ImportError, "cannot export the symbols of dlcomp's runtime");

  PyObject *module = PyModule_Create(&definition);
  if (!module) return NULL;
  Fault = PyErr_NewException("dlcomp.runtime._native.Fault", NULL, NULL);
  PyObject *executable = PyType_FromSpec(&executable_spec);
  if (PyModule_AddObjectRef(module, "Fault", Fault) < 0 ||
      PyModule_AddObjectRef(module, "Executable", executable) < 0 ||
      PyModule_AddIntConstant(module, "MAX_THREADS", DLCOMP_MAX_THREADS) < 0 ||
      PyModule_AddIntConstant(module, "MAX_NOTES", DLCOMP_MAX_NOTES) < 0 ||
      PyModule_AddIntMacro(module, ANY_SIZE) < 0 || PyModule_AddIntMacro(module, SAME_AS) < 0)
    Py_CLEAR(module);
  Py_XDECREF(executable);
  return module;
}
