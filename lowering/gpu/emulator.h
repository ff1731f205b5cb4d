/* Between the emulator and the driver that is made of it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
  uint32_t written, read; /* when, in epochs */
  uint16_t writer, reader;
} history;

typedef struct allocation {
  struct allocation *next;
  char *data;
  int64_t bytes;
  bool is_uploaded;    /* whole, as weights and inputs are; reads of such are not recorded */
  history *shadows[4]; /* for elements of 1, 2, 4 and 8 bytes */
} allocation;

typedef void kernel(void **parameters);

extern allocation *emulated_allocations;
extern char emulated_report[1024];

/* `sizes` are the grid's and then the block's. False if it has stopped with a report. */
bool emulated_launch(kernel *, const char *name, const unsigned sizes[6], void **parameters);
