/* The types that all of dlcomp's C libraries share. */
#ifndef DLCOMP_TYPES_H
#define DLCOMP_TYPES_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
  DLCOMP_OK = 0,
  DLCOMP_FAILED = 1, /* one of the model's checks, such as that of an index */
  DLCOMP_OUT_OF_MEMORY = 2,
  DLCOMP_INTERRUPTED = 3,
  DLCOMP_BAD_ARGUMENT = 4, /* a null or misaligned pointer, or a count out of range */
  DLCOMP_BAD_SHAPE = 5,
  DLCOMP_UNSUPPORTED_CPU = 6
} dlcomp_status;

typedef struct {
  const void *data; /* row-major, without gaps, and aligned to its element */
  int64_t rank;
  const int64_t *shape;
} dlcomp_tensor;

/* What a model says of one of its inputs or outputs. */
typedef struct {
  const char *name;      /* UTF-8 */
  const char *dtype;     /* as NumPy spells it, such as "float32" */
  int64_t element_bytes; /* a bool, or a type of fewer than 8 bits, takes a whole byte */
  int64_t rank;
  const int64_t *shape;             /* -1 for a dynamic size */
  const char *const *axis_names;    /* each may be NULL; input axes of one name have one size */
  const dlcomp_tensor *default_value; /* NULL unless the input may be left out */
} dlcomp_port;

/* Asked about every 50 ms during a run, on the thread that called it; true stops the run. */
typedef bool dlcomp_should_stop(void *argument);

#endif
