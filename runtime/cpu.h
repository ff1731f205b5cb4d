/* Which instructions this process may use. */
#pragma once

#include <stdbool.h>

/* `feature` is spelt as in /proc/cpuinfo. False for one that is not known here. */
bool dlcomp_cpu_has(const char *feature);
