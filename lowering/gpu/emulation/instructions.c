/* The instructions that a warp does together, and those that end later, as PTX's manual has them. */
#include <math.h>
#include <string.h>

#include "emulator.h"

enum { CHUNK = 16, ADDRESS_SPACE = 1 << 18 };

/* Shuffles */

typedef struct {
  int32_t value, source;
} exchange;

static void shuffle(const char *site, void *lanes[WARP]) {
  int32_t values[WARP];
  exchange **each = (exchange **)lanes;
  for (int lane = 0; lane < WARP; lane++) values[lane] = each[lane]->value;
  for (int lane = 0; lane < WARP; lane++) each[lane]->value = values[each[lane]->source % WARP];
}

int32_t dlcomp_emulated_shuffle(const char *site, int32_t value, int32_t lane, int64_t is_xor) {
  exchange own = {value, is_xor ? emulated_thread() ^ lane : lane};
  emulated_in_warp(site, shuffle, &own);
  return own.value;
}

/* ldmatrix and mma */

typedef struct {
  const uint16_t *line;
  uint16_t *pairs;
  int64_t squares, is_transposed;
} square_load;

static void load_squares(const char *site, void *lanes[WARP]) {
  square_load **each = (square_load **)lanes;
  for (int lane = 0; lane < WARP; lane++)
    for (int i = 0; i < 2 * each[0]->squares; i++) {
      const int first = i / 2 * 8, row = lane / 4, column = lane % 4 * 2 + i % 2;
      each[lane]->pairs[i] = each[0]->is_transposed ? each[first + column]->line[row]
                                                    : each[first + row]->line[column];
    }
}

void dlcomp_emulated_ldmatrix(const char *site, const uint16_t *line, uint16_t *pairs,
                              int64_t squares, int64_t is_transposed) {
  emulated_in_warp(site, load_squares, &(square_load){line, pairs, squares, is_transposed});
}

static void multiply(const char *site, void *lanes[WARP]) {
  float a[16][16], b[16][8], **each = (float **)lanes;
  for (int lane = 0; lane < WARP; lane++) {
    const int group = lane / 4, pair = lane % 4 * 2;
    for (int i = 0; i < 8; i++) a[group + (i & 2) * 4][pair + (i & 1) + (i & 4) * 2] = each[lane][i];
    for (int i = 0; i < 4; i++) b[pair + (i & 1) + (i & 2) * 4][group] = each[lane][8 + i];
  }
  for (int lane = 0; lane < WARP; lane++)
    for (int i = 0; i < 4; i++)
      for (int k = 0; k < 16; k++)
        each[lane][12 + i] += a[lane / 4 + (i & 2) * 4][k] * b[k][lane % 4 * 2 + (i & 1)];
}

/* 8 of the first factor, 4 of the second, and 4 totals, as mma.m16n8k16 deals them to a lane. */
void dlcomp_emulated_mma(const char *site, float *fragments) {
  emulated_in_warp(site, multiply, fragments);
}

/* What is under way. It is checked as it starts and as it ends, so a race with either is found. */

enum { COPIES, PRODUCTS, MOST_PENDING = 256 };
enum { F16, BF16, TF32 };

typedef struct {
  uint64_t descriptor;
  int16_t count, type, is_transposed;
} operand;

typedef struct {
  const char *site;
  int64_t group;
  union {
    struct {
      char *to, bytes[CHUNK];
      int32_t count, size;
    } copy;
    operand read;
  };
} pending;

typedef struct {
  int64_t first, end, groups;
  pending items[MOST_PENDING];
} queue;

static queue queues[MOST_THREADS][2];

void emulated_start_thread(int thread) {
  for (queue *x = queues[thread]; x < queues[thread] + 2; x++) x->first = x->end = x->groups = 0;
}

static pending *begin(const char *site, int kind) {
  queue *own = &queues[emulated_thread()][kind];
  if (own->end - own->first == MOST_PENDING)
    emulated_fail("the emulator follows only %d operations at once, at %s", MOST_PENDING, site);
  pending *item = &own->items[own->end++ % MOST_PENDING];
  item->site = site, item->group = own->groups;
  return item;
}

/* Until it ends, the destination holds NaNs. What is not `read` of the `count` becomes 0. */
void dlcomp_emulated_copy(const char *site, char *to, const char *from, int64_t count, int64_t read,
                          int64_t size) {
  pending *item = begin(site, COPIES);
  item->copy.to = to, item->copy.count = count, item->copy.size = size;
  memset(item->copy.bytes, 0, CHUNK);
  if (read) memcpy(item->copy.bytes, from, read * size);
  memset(to, 0xff, count * size);
}

static float widened(const char *cell, int type) {
  uint32_t bits = type == TF32 ? *(uint32_t *)cell & 0xffffe000 : (uint32_t) * (uint16_t *)cell << 16;
  if (type == F16) {
    const int exponent = bits >> 26 & 31, fraction = bits >> 16 & 1023;
    const float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                       : exponent     ? (1024 + fraction) * 0x1p-25f * (1 << exponent)
                                      : fraction * 0x1p-24f;
    return bits >> 31 ? -size : size;
  }
  float value;
  return memcpy(&value, &bits, sizeof value), value;
}

/* Checks, and unless `values` is null gives, `count` rows or columns from `first` on. */
static void read_operand(const char *site, operand x, int first, float (*values)[16]) {
  const int size = x.type == TF32 ? 4 : 2, line = 256 >> (x.descriptor >> 62), length = line / size;
  const int start = (x.descriptor & 0x3fff) * CHUNK, panels = (x.descriptor >> 16 & 0x3fff) * CHUNK;
  const int eights = (x.descriptor >> 32 & 0x3fff) * CHUNK;
  if (line == 256) emulated_fail("the emulator takes only swizzled operands, at %s", site);
  const char *shared = dlcomp_emulated_shared(0);
  for (int i = first; i < first + x.count; i++)
    for (int k = 0; k < 32 / size; k++) {
      int at = start + (x.is_transposed ? i / length * panels + i % length * size + k % 8 * line + k / 8 * eights
                                        : i / 8 * eights + i % 8 * line + k * size);
      at ^= (at >> 7) % (line / CHUNK) * CHUNK;
      if (at % CHUNK == 0)
        dlcomp_emulated_read(site, shared, at / size, CHUNK / size, ADDRESS_SPACE, size, CHUNK);
      if (values) values[i - first][k] = widened(shared + at, x.type);
    }
}

typedef struct {
  operand lhs, rhs;
  float *sums;
  int64_t is_added;
} product;

static void multiply_in_group(const char *site, void *lanes[WARP]) {
  product **each = (product **)lanes, *all = each[0];
  float a[16][16], b[256][16];
  read_operand(site, all->lhs, emulated_thread() / WARP % 4 * 16, a);
  read_operand(site, all->rhs, 0, b);
  operand whole = all->lhs;
  whole.count = 64;
  begin(site, PRODUCTS)->read = whole, begin(site, PRODUCTS)->read = all->rhs;
  for (int lane = 0; lane < WARP; lane++)
    for (int i = 0; i < all->rhs.count / 2; i++) {
      const float *row = a[lane / 4 + (i & 2) * 4], *column = b[i / 4 * 8 + lane % 4 * 2 + (i & 1)];
      float sum = all->is_added ? each[lane]->sums[i] : 0;
      for (int k = 0; k < (all->lhs.type == TF32 ? 8 : 16); k++) sum += row[k] * column[k];
      each[lane]->sums[i] = sum;
    }
}

void dlcomp_emulated_wgmma(const char *site, float *sums, uint64_t lhs, uint64_t rhs,
                           int64_t columns, int64_t type, int64_t is_lhs_transposed,
                           int64_t is_rhs_transposed, int64_t is_added) {
  product own = {{lhs, 16, type, is_lhs_transposed}, {rhs, columns, type, is_rhs_transposed}, sums, is_added};
  emulated_in_warp(site, multiply_in_group, &own);
}

void dlcomp_emulated_commit(int64_t kind) { queues[emulated_thread()][kind].groups++; }

void dlcomp_emulated_wait(int64_t kind, int64_t groups_left) {
  queue *own = &queues[emulated_thread()][kind];
  for (; own->first < own->end; own->first++) {
    pending *x = &own->items[own->first % MOST_PENDING];
    if (x->group >= own->groups - groups_left) break;
    if (kind == PRODUCTS) {
      read_operand(x->site, x->read, 0, NULL);
    } else {
      dlcomp_emulated_write(x->site, x->copy.to, 0, x->copy.count, x->copy.count, x->copy.size, 1);
      memcpy(x->copy.to, x->copy.bytes, x->copy.count * x->copy.size);
    }
  }
}
