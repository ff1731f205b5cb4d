/* Runs a model of one input and one output: `program SIZE... < input > output`. */
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

int main(int count, char **words) {
  int64_t shape[8], bytes = model_inputs()->element_bytes;
  for (int i = 1; i < count; i++) bytes *= shape[i - 1] = atoi(words[i]);
  void *data = malloc(bytes);
  if (fread(data, 1, bytes, stdin) != (size_t)bytes) return 99;
  model_context *context;
  dlcomp_tensor output;
  dlcomp_status status = model_context_new(2, &context);
  if (!status) status = model_run(context, &(dlcomp_tensor){data, count - 1, shape}, &output);
  if (status) return status;
  bytes = model_outputs()->element_bytes;
  for (int i = 0; i < output.rank; i++) bytes *= output.shape[i];
  return fwrite(output.data, 1, bytes, stdout) != (size_t)bytes;
}
