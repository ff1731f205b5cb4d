/* How much of the machine this process may use. */
#pragma once

#include <stdint.h>

/* `root` is put before /proc and /sys: it is "" except in tests. */
int dlcomp_available_cpus(const char *root);
int64_t dlcomp_available_memory(const char *root);
