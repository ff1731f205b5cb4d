/* Uses the library of released/model.onnxtxt, and one of a loop, rightly and wrongly. */
#include <assert.h>
#include <pthread.h>
#include <string.h>

#include "endless.h"
#include "model.h"

static void *run_many(void *unused) {
  static const int64_t ids[20000] = {2};
  model_context *context;
  assert(model_context_new(2, &context) == DLCOMP_OK);
  for (int64_t count = 0; count <= 20000; count += 5000) {
    dlcomp_tensor inputs[MODEL_INPUT_COUNT] = {{ids, 1, &count}}, outputs[MODEL_OUTPUT_COUNT];
    assert(model_run(context, inputs, outputs) == DLCOMP_OK && !*model_error(context));
    const float *y = outputs[MODEL_OUTPUT_Y].data;
    assert(outputs[MODEL_OUTPUT_Y].rank == 2 && outputs[MODEL_OUTPUT_Y].shape[0] == count);
    assert(!count || (y[0] == 8 && y[1] == 33 && y[2 * count - 1] == 17));
  }
  model_context_free(context);
  return unused;
}

static void refuses(dlcomp_tensor ids, dlcomp_tensor bias, dlcomp_status status, const char *words) {
  model_context *context;
  dlcomp_tensor inputs[] = {ids, bias}, outputs[MODEL_OUTPUT_COUNT] = {{0}};
  assert(model_context_new(0, &context) == DLCOMP_OK);
  assert(model_run(context, inputs, outputs) == status && !outputs[0].data);
  assert(strstr(model_error(context), words));
  model_context_free(context);
}

static bool at_once(void *asked) { return *(bool *)asked = true; }

int main(void) {
  pthread_t other;
  assert(!pthread_create(&other, NULL, run_many, NULL));
  run_many(NULL);
  pthread_join(other, NULL);

  const dlcomp_port *port = &model_inputs()[MODEL_INPUT_IDS];
  assert(!strcmp(port->name, "ids") && !strcmp(port->dtype, "int64") && !port->default_value);
  assert(port->shape[0] == -1 && !strcmp(port->axis_names[0], "n"));

  const int64_t ones[] = {1, 1}, three = 3, negative = -1, huge = INT64_MAX;
  const dlcomp_tensor none = {0}, fine = {ones, 1, ones};
  refuses((dlcomp_tensor){&three, 1, ones}, none, DLCOMP_FAILED, "'lookup' (Gather): index 3 is");
  refuses((dlcomp_tensor){ones, 2, ones}, none, DLCOMP_BAD_SHAPE, "'ids' has rank 2");
  refuses((dlcomp_tensor){ones, 1, &negative}, none, DLCOMP_BAD_SHAPE, "negative");
  refuses((dlcomp_tensor){ones, 1, &huge}, none, DLCOMP_BAD_SHAPE, "too large");
  refuses((dlcomp_tensor){NULL, 1, ones}, none, DLCOMP_BAD_ARGUMENT, "is null");
  refuses((dlcomp_tensor){ones, 1, NULL}, none, DLCOMP_BAD_ARGUMENT, "is null");
  refuses((dlcomp_tensor){(char *)ones + 1, 1, ones}, none, DLCOMP_BAD_ARGUMENT, "misaligned");
  refuses(fine, fine, DLCOMP_BAD_SHAPE, "'bias' has size 1, but the model expects 2");
  model_context *context;
  assert(model_context_new(-1, &context) == DLCOMP_BAD_ARGUMENT && !context);
  assert(model_run(context, NULL, NULL) == DLCOMP_BAD_ARGUMENT);

  endless_context *loop;
  dlcomp_tensor y;
  bool asked = false;
  assert(endless_context_new(1, &loop) == DLCOMP_OK);
  endless_watch(loop, at_once, &asked);
  assert(endless_run(loop, &(dlcomp_tensor){&huge, 0, NULL}, &y) == DLCOMP_INTERRUPTED && asked);
  assert(endless_run(loop, &(dlcomp_tensor){ones, 0, NULL}, &y) == DLCOMP_OK);
  assert(*(const float *)y.data == 1);
  endless_context_free(loop);
}
