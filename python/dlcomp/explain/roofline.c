/* The loops that roofline.py times. It defines BYTES, of a vector, and CHAINS. */
typedef float vector __attribute__((vector_size(BYTES), aligned(4)));
#define EACH(count) _Pragma("GCC unroll 32") for (int i = 0; i < count; i++)

float multiply_and_add(long steps, float scale) {
  vector sums[CHAINS];
  EACH(CHAINS) sums[i] = scale * i - (vector){0};
  for (long step = 0; step < steps; step++) EACH(CHAINS) sums[i] = sums[i] * scale + scale;
  for (int i = 1; i < CHAINS; i++) sums[0] += sums[i];
  return sums[0][0];
}

float read_through(const volatile vector *data, long bytes, long times) {
  vector sums[8] = {0};
  while (times--)
    for (long at = 0; at + 8 <= bytes / BYTES; at += 8) EACH(8) sums[i] += data[at + i];
  for (int i = 1; i < 8; i++) sums[0] += sums[i];
  return sums[0][0];
}
