/* What a standalone library's functions do, given a description of its model. */
#pragma once

#include <stddef.h>

#include "context.h"

typedef struct {
  const char *place, *message; /* each {} in the message stands for a reported value */
} dlcomp_site;

/* The model as compiled for one target. */
typedef struct {
  const char *const *features; /* ends with NULL */
  dlcomp_entry *entry;
  const void *weights;
  const dlcomp_site *sites;
} dlcomp_variant;

typedef struct {
  const dlcomp_port *inputs;
  int64_t input_count, output_count;
  const dlcomp_variant *variants; /* the best first */
  int64_t variant_count;
} dlcomp_description;

typedef struct dlcomp_session dlcomp_session;

dlcomp_status dlcomp_session_new(const dlcomp_description *, int threads, dlcomp_session **);
void dlcomp_session_free(dlcomp_session *);
void dlcomp_session_watch(dlcomp_session *, dlcomp_should_stop *, void *argument);
dlcomp_status dlcomp_session_run(dlcomp_session *, const dlcomp_tensor *inputs,
                                 dlcomp_tensor *outputs);
const char *dlcomp_session_error(const dlcomp_session *);
