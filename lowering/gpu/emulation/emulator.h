/* Between the emulator, its instructions, and the driver that is made of it. */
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

enum { WARP = 32, MOST_THREADS = 1024 };

typedef void kernel(void **parameters);
typedef void warp_operation(const char *site, void *lanes[WARP]);

extern allocation *emulated_allocations;
extern char emulated_report[1024];

/* `sizes` are the grid's and then the block's. False if it has stopped with a report. */
bool emulated_launch(kernel *, const char *name, const unsigned sizes[6], void **parameters);

/* Waits for the warp's other lanes. Then `operation` runs once, as the first, on all their operands. */
void emulated_in_warp(const char *site, warp_operation *operation, void *operands);
int emulated_thread(void);
void emulated_start_thread(int thread);
_Noreturn __attribute__((format(printf, 1, 2))) void emulated_fail(const char *format, ...);

/* These only check, `count` elements of `size` bytes in a buffer of `length`. */
typedef void access_check(const char *site, const char *data, int64_t index, int64_t count,
                          int64_t length, int64_t size, int64_t alignment);
access_check dlcomp_emulated_read, dlcomp_emulated_write;
void *dlcomp_emulated_shared(int64_t offset);
