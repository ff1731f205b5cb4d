/* Holds launches back until the stream is needed for something else. A series of them that is much
 * as in the run before goes as one CUDA graph, which costs the host and the device far less. */
#pragma once

#include "device.h"

/* `words` as for dlcomp_gpu_launch. These two give CUDA's error, or 0. */
int dlcomp_launches_add(dlcomp_context *, int64_t kernel, int64_t count, const int64_t *words);
int dlcomp_launches_flush(dlcomp_context *);

/* Before a run: drops what a failed one has left. */
void dlcomp_launches_restart(dlcomp_device *);
/* With the device's context current. */
void dlcomp_launches_free(dlcomp_device *);
