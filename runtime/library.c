/* Does for a caller in C what dlcomp.runtime does in Python: it picks the code for this CPU, checks
 * the inputs, and puts faults into words. */
#include "library.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu.h"
#include "machine.h"
#include "pool.h"

enum { ERROR_BYTES = 1024 };

struct dlcomp_session {
  const dlcomp_description *description;
  const dlcomp_variant *variant;
  dlcomp_model model;
  dlcomp_context *context;
  dlcomp_should_stop *should_stop;
  void *stop_argument;
  dlcomp_input *inputs;
  dlcomp_output *outputs, *next_outputs; /* two sets, since a run may read those of the last */
  char error[ERROR_BYTES];
};

static atomic_int session_count;

static const dlcomp_variant *best_variant(const dlcomp_description *description) {
  for (int64_t i = 0; i < description->variant_count; i++) {
    const char *const *feature = description->variants[i].features;
    while (*feature && dlcomp_cpu_has(*feature)) feature++;
    if (!*feature) return &description->variants[i];
  }
  return NULL;
}

static bool caller_wants_to_stop(void *host) {
  dlcomp_session *session = host;
  return session->should_stop && session->should_stop(session->stop_argument);
}

dlcomp_status dlcomp_session_new(const dlcomp_description *description, int threads,
                                 dlcomp_session **result) {
  if (!result) return DLCOMP_BAD_ARGUMENT;
  *result = NULL;
  if (threads < 0 || threads > DLCOMP_MAX_THREADS) return DLCOMP_BAD_ARGUMENT;
  const dlcomp_variant *variant = best_variant(description);
  if (!variant) return DLCOMP_UNSUPPORTED_CPU;
  if (!threads) threads = dlcomp_available_cpus("");

  int64_t inputs = description->input_count, outputs = description->output_count;
  dlcomp_session *session = calloc(
      1, sizeof *session + inputs * sizeof(dlcomp_input) + 2 * outputs * sizeof(dlcomp_output));
  if (!session) return DLCOMP_OUT_OF_MEMORY;
  session->description = description;
  session->variant = variant;
  session->model.entry = variant->entry;
  session->model.weights = variant->weights;
  session->model.output_count = outputs;
  session->model.memory_limit = dlcomp_available_memory("");
  session->model.threads = threads < DLCOMP_MAX_THREADS ? threads : DLCOMP_MAX_THREADS;
  session->inputs = (dlcomp_input *)(session + 1);
  session->outputs = (dlcomp_output *)(session->inputs + inputs);
  session->next_outputs = session->outputs + outputs;
  if (!(session->context = dlcomp_context_new(&session->model, caller_wants_to_stop, session))) {
    free(session);
    return DLCOMP_OUT_OF_MEMORY;
  }
  atomic_fetch_add(&session_count, 1);
  *result = session;
  return DLCOMP_OK;
}

static void free_outputs(dlcomp_session *session) {
  for (int64_t i = 0; i < session->model.output_count; i++)
    dlcomp_free_output(session->outputs[i].data);
}

void dlcomp_session_free(dlcomp_session *session) {
  if (!session) return;
  free_outputs(session);
  dlcomp_context_free(session->context);
  free(session);
  /* The library may be unloaded next, and no thread must be left in its code. */
  if (atomic_fetch_sub(&session_count, 1) == 1) dlcomp_pool_dismiss();
}

void dlcomp_session_watch(dlcomp_session *session, dlcomp_should_stop *should_stop,
                          void *argument) {
  if (!session) return;
  session->should_stop = should_stop;
  session->stop_argument = argument;
}

const char *dlcomp_session_error(const dlcomp_session *session) {
  return session ? session->error : "there is no context";
}

/* Adds to the error's text, as much as fits. */
__attribute__((format(printf, 2, 3))) static void say(dlcomp_session *session, const char *format,
                                                      ...) {
  size_t used = strlen(session->error);
  va_list values;
  va_start(values, format);
  vsnprintf(session->error + used, ERROR_BYTES - used, format, values);
  va_end(values);
}

#define REFUSE(status, ...) (say(session, __VA_ARGS__), status)

/* Finds an axis of the first `count` inputs that is called `name` and has another size. */
static dlcomp_status check_symbol(dlcomp_session *session, int64_t count, const char *name,
                                  int64_t size) {
  const dlcomp_port *ports = session->description->inputs;
  for (int64_t i = 0; i < count; i++)
    for (int64_t axis = 0; axis < ports[i].rank; axis++) {
      const char *other = ports[i].axis_names[axis];
      if (other && !strcmp(name, other) && session->inputs[i].shape[axis] != size)
        return REFUSE(DLCOMP_BAD_SHAPE,
                      "the size '%s' is %" PRId64 " in input '%s', but %" PRId64 " in input '%s'",
                      name, session->inputs[i].shape[axis], ports[i].name, size,
                      ports[count - 1].name);
    }
  return DLCOMP_OK;
}

static dlcomp_status bind_input(dlcomp_session *session, int64_t index, dlcomp_tensor given) {
  static const _Alignas(DLCOMP_ALIGNMENT) char nothing[DLCOMP_ALIGNMENT];
  const dlcomp_port *port = &session->description->inputs[index];
  if (!given.data && !given.shape && port->default_value) given = *port->default_value;
  if (given.rank != port->rank)
    return REFUSE(DLCOMP_BAD_SHAPE,
                  "input '%s' has rank %" PRId64 ", but the model expects %" PRId64, port->name,
                  given.rank, port->rank);
  if (given.rank && !given.shape)
    return REFUSE(DLCOMP_BAD_ARGUMENT, "the shape of input '%s' is null", port->name);
  session->inputs[index] = (dlcomp_input){given.data ? given.data : nothing, given.shape};

  for (int64_t axis = 0; axis < port->rank; axis++) {
    int64_t size = given.shape[axis], wanted = port->shape[axis];
    if (wanted >= 0 && size != wanted)
      return REFUSE(DLCOMP_BAD_SHAPE,
                    "axis %" PRId64 " of input '%s' has size %" PRId64
                    ", but the model expects %" PRId64,
                    axis, port->name, size, wanted);
    if (port->axis_names[axis] && check_symbol(session, index + 1, port->axis_names[axis], size))
      return DLCOMP_BAD_SHAPE;
  }
  int64_t bytes = dlcomp_byte_count(port->element_bytes, given.rank, given.shape);
  if (bytes < 0)
    return REFUSE(DLCOMP_BAD_SHAPE, "a size of input '%s' is negative or too large", port->name);
  if (bytes && !given.data)
    return REFUSE(DLCOMP_BAD_ARGUMENT, "the data of input '%s' is null", port->name);
  if ((uintptr_t)given.data % port->element_bytes)
    return REFUSE(DLCOMP_BAD_ARGUMENT, "the data of input '%s' is misaligned", port->name);
  return DLCOMP_OK;
}

static void explain(dlcomp_session *session, const dlcomp_fault *fault) {
  dlcomp_site site = {"", "the run was stopped"};
  if (fault->site >= 0) site = session->variant->sites[fault->site];
  if (*site.place) say(session, "%s: ", site.place);
  if (fault->status == DLCOMP_OUT_OF_MEMORY) {
    say(session, "out of memory: cannot allocate %s",
        fault->count ? "a tensor of shape " : "the workspace");
    for (int64_t i = 0; i < fault->count; i++)
      say(session, "%s%" PRId64, i ? "x" : "", fault->values[i]);
    return;
  }
  const char *rest = site.message, *hole;
  for (int64_t i = 0; i < fault->count && (hole = strstr(rest, "{}")); i++, rest = hole + 2)
    say(session, "%.*s%" PRId64, (int)(hole - rest), rest, fault->values[i]);
  say(session, "%s", rest);
}

dlcomp_status dlcomp_session_run(dlcomp_session *session, const dlcomp_tensor *inputs,
                                 dlcomp_tensor *outputs) {
  if (!session) return DLCOMP_BAD_ARGUMENT;
  const dlcomp_description *description = session->description;
  session->error[0] = '\0';
  if ((description->input_count && !inputs) || (description->output_count && !outputs))
    return REFUSE(DLCOMP_BAD_ARGUMENT, "the array of inputs or of outputs is null");
  for (int64_t i = 0; i < description->input_count; i++) {
    dlcomp_status status = bind_input(session, i, inputs[i]);
    if (status) return status;
  }
  dlcomp_output *results = session->next_outputs;
  const dlcomp_fault *fault = dlcomp_run(session->context, session->inputs, results);
  if (fault) {
    explain(session, fault);
    return fault->status;
  }
  free_outputs(session);
  session->next_outputs = session->outputs;
  session->outputs = results;
  for (int64_t i = 0; i < description->output_count; i++)
    outputs[i] = (dlcomp_tensor){results[i].data, results[i].rank, results[i].shape};
  return DLCOMP_OK;
}
