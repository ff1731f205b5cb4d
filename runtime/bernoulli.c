#define PY_SSIZE_T_CLEAN
#include "bernoulli.h"

#include <stdint.h>

/* The parameters of MT19937 (Matsumoto and Nishimura, 1998). */
enum { WORDS = 624, MIDDLE = 397, HIGH_BITS = 21 };

#if defined(__x86_64__) && defined(__GLIBC__)
#define FOR_EACH_WIDTH __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define FOR_EACH_WIDTH
#endif

static inline uint32_t twisted(uint32_t word, uint32_t next, uint32_t middle) {
  uint32_t joined = (word & 0x80000000u) | (next & 0x7fffffffu);
  return middle ^ (joined >> 1) ^ (-(next & 1) & 0x9908b0dfu);
}

static inline uint32_t tempered(uint32_t word) {
  word ^= word >> 11;
  word ^= (word << 7) & 0x9d2c5680u;
  word ^= (word << 15) & 0xefc60000u;
  return word ^ (word >> 18);
}

static inline uint32_t high_bits(uint32_t word) { return tempered(word) & ((1u << HIGH_BITS) - 1); }

static uint8_t is_below(uint32_t first, uint32_t second, uint64_t threshold) {
  return ((uint64_t)high_bits(first) << 32 | tempered(second)) < threshold;
}

FOR_EACH_WIDTH static void twist(uint32_t *words) {
  for (int i = 0; i < WORDS - MIDDLE; i++)
    words[i] = twisted(words[i], words[i + 1], words[i + MIDDLE]);
  for (int i = WORDS - MIDDLE; i < WORDS - 1; i++)
    words[i] = twisted(words[i], words[i + 1], words[i + MIDDLE - WORDS]);
  words[WORDS - 1] = twisted(words[WORDS - 1], words[0], words[MIDDLE - 1]);
}

FOR_EACH_WIDTH static void compare(const uint32_t *restrict pairs, uint64_t threshold,
                                   uint8_t *restrict mask, int64_t count) {
  /* The second word of a pair counts only if the first is at the limit, which is rare. */
  int32_t limit = (int32_t)(threshold >> 32), has_tie = 0;
  for (int64_t i = 0; i < count; i++) {
    int32_t high = (int32_t)high_bits(pairs[2 * i]);
    mask[i] = high < limit;
    has_tie |= high == limit;
  }
  for (int64_t i = 0; has_tie && i < count; i++)
    mask[i] = is_below(pairs[2 * i], pairs[2 * i + 1], threshold);
}

static int draw(uint32_t *words, int used, uint64_t threshold, uint8_t *mask, int64_t count) {
  for (int64_t done = 0; done < count;) {
    if (used >= WORDS - 1) {
      uint32_t last = words[WORDS - 1];
      twist(words);
      if ((used = WORDS - used)) mask[done++] = is_below(last, words[0], threshold);
    }
    int64_t pairs = Py_MIN((WORDS - used) / 2, count - done);
    compare(words + used, threshold, mask + done, pairs);
    done += pairs;
    used += 2 * (int)pairs;
  }
  return used;
}

PyObject *dlcomp_bernoulli(PyObject *module, PyObject *arguments) {
  (void)module;
  Py_buffer words, mask;
  unsigned long long threshold;
  int used;
  if (!PyArg_ParseTuple(arguments, "w*iKw*", &words, &used, &threshold, &mask)) return NULL;
  int fits = words.len == WORDS * sizeof(uint32_t) && 0 <= used && used <= WORDS;
  if (fits) used = draw(words.buf, used, threshold, mask.buf, mask.len);
  PyBuffer_Release(&words);
  PyBuffer_Release(&mask);
  return fits ? PyLong_FromLong(used) : PyErr_Format(PyExc_ValueError, "not a state of MT19937");
}
