/* Asks the CPU itself: /proc may be missing, and under an emulator it describes another CPU. */
#include "cpu.h"

#include <stddef.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>

enum { EAX, EBX, ECX, EDX };
enum { OSXSAVE = 27, YMM = 0x06, ZMM = 0xe6 };

static const struct {
  const char *name;
  unsigned leaf, subleaf, word, bit;
  unsigned state; /* the registers that the system must save for it */
} features[] = {
    {"pni", 1, 0, ECX, 0, 0},
    {"ssse3", 1, 0, ECX, 9, 0},
    {"fma", 1, 0, ECX, 12, YMM},
    {"cx16", 1, 0, ECX, 13, 0},
    {"sse4_1", 1, 0, ECX, 19, 0},
    {"sse4_2", 1, 0, ECX, 20, 0},
    {"movbe", 1, 0, ECX, 22, 0},
    {"popcnt", 1, 0, ECX, 23, 0},
    {"avx", 1, 0, ECX, 28, YMM},
    {"f16c", 1, 0, ECX, 29, YMM},
    {"bmi1", 7, 0, EBX, 3, 0},
    {"avx2", 7, 0, EBX, 5, YMM},
    {"bmi2", 7, 0, EBX, 8, 0},
    {"avx512f", 7, 0, EBX, 16, ZMM},
    {"avx512dq", 7, 0, EBX, 17, ZMM},
    {"avx512cd", 7, 0, EBX, 28, ZMM},
    {"avx512bw", 7, 0, EBX, 30, ZMM},
    {"avx512vl", 7, 0, EBX, 31, ZMM},
    {"avx512_vnni", 7, 0, ECX, 11, ZMM},
    {"avx_vnni", 7, 1, EAX, 4, YMM},
    {"avx512_bf16", 7, 1, EAX, 5, ZMM},
    {"lahf_lm", 0x80000001, 0, ECX, 0, 0},
    {"abm", 0x80000001, 0, ECX, 5, 0},
};

static bool is_set(unsigned leaf, unsigned subleaf, unsigned word, unsigned bit) {
  unsigned words[4];
  return __get_cpuid_count(leaf, subleaf, &words[EAX], &words[EBX], &words[ECX], &words[EDX]) &&
         words[word] >> bit & 1;
}

static unsigned saved_state(void) {
  unsigned low = 0, high;
  if (is_set(1, 0, ECX, OSXSAVE)) __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

bool dlcomp_cpu_has(const char *feature) {
  for (size_t i = 0; i < sizeof features / sizeof *features; i++)
    if (!strcmp(features[i].name, feature))
      return is_set(features[i].leaf, features[i].subleaf, features[i].word, features[i].bit) &&
             (saved_state() & features[i].state) == features[i].state;
  return false;
}

#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

/* The bits are those of Linux's asm/hwcap.h. */
static const struct {
  const char *name;
  unsigned word, bit;
} features[] = {
    {"asimd", AT_HWCAP, 1},
    {"asimddp", AT_HWCAP, 20},
};

bool dlcomp_cpu_has(const char *feature) {
  for (size_t i = 0; i < sizeof features / sizeof *features; i++)
    if (!strcmp(features[i].name, feature))
      return getauxval(features[i].word) >> features[i].bit & 1;
  return false;
}

#else
bool dlcomp_cpu_has(const char *feature) {
  (void)feature;
  return false;
}
#endif
