/* One Metropolis-Hastings chain over programs of a fixed length.
 *
 * Compiled on first use, for this CPU. chains.py mirrors the structs, and defines BITS (32 or 64),
 * KINDS, BLOCK and the limits.
 *
 * A value is a slot, an input or a constant, numbered in that order. Any operand may name any value:
 * a slot that is not earlier reads as an input. So every state is a program, and each move is undone
 * by one that is as likely. A value that is listed twice in a table counts as two equal ones.
 */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if BITS == 32
typedef uint32_t word;
typedef int32_t signed_word;
typedef int64_t signed_wide;
typedef uint64_t wide;
#else
typedef uint64_t word;
typedef int64_t signed_word;
typedef __int128 signed_wide;
typedef unsigned __int128 wide;
#endif

enum { KINDS };
enum { OPCODE_MOVE, OPERAND_MOVE, SWAP_MOVE, INSTRUCTION_MOVE };
enum { HAMMING, MAGNITUDE, DIFFERENCE };
enum { VARIANTS = 2, TRAP_COST = BITS };

typedef struct {
  int32_t kind, width, arity, latency;
} opcode;

typedef struct {
  uint8_t opcode, operands[3];
} instruction;

typedef struct {
  instruction slots[MOST_SLOTS];
  uint8_t outputs[MOST_OUTPUTS];
} program;

typedef struct {
  int32_t length, inputs, constants, outputs, blocks, opcode_count, operand_count;
  const opcode *opcodes;
  const uint8_t *operands;      /* what a move draws from */
  const word *given;            /* [input or constant][case] */
  const word *expected, *cares; /* [output][case]; a bit that is not cared for may be anything */
} problem;

typedef struct {
  double beta, move_weights[4];
  int32_t distance, wrong_case_cost;
  int32_t latency_weight; /* 0 is synthesis, which credits a right value in any slot */
  int32_t misplacement_cost;
} settings;

typedef struct {
  program code;
  int32_t latency, depth;
  uint64_t hash;
} find;

typedef struct {
  int64_t proposals, accepted, lowest_error;
  int32_t count;
  find finds[MOST_FINDS]; /* right on every case */
} report;

typedef struct {
  const problem *problem;
  const settings *settings;
  uint64_t random;
  uint32_t move_limits[3];
  program code;
  /* Each slot has two rows of cases: the accepted one, and the one that a proposal writes. */
  word *rows[MOST_VALUES], *spare[MOST_SLOTS];
  uint64_t valid;
  int32_t errors[MOST_SLOTS][MOST_OUTPUTS];
} chain;

#define BIT(slot) (1ull << (slot))
#define EACH_SLOT(slot, set) \
  for (uint64_t left = (set), slot; left && (slot = __builtin_ctzll(left), 1); left &= left - 1)

static inline uint32_t draw(chain *c) {
  uint64_t z = c->random += 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  return (z ^ z >> 27) * 0x94d049bb133111eb >> 32;
}

static inline int below(chain *c, int count) { return (uint64_t)draw(c) * count >> 32; }
static inline uint8_t any_operand(chain *c) {
  return c->problem->operands[below(c, c->problem->operand_count)];
}

static inline int resolved(const problem *p, int value, int reader) {
  return value < reader || value >= p->length ? value : p->length + value % p->inputs;
}

static inline int arity(const problem *p, instruction at) { return p->opcodes[at.opcode].arity; }

static instruction any_instruction(chain *c) {
  int opcode = below(c, c->problem->opcode_count);
  return (instruction){opcode, {any_operand(c), any_operand(c), any_operand(c)}};
}

static void swap(const problem *p, program *code, int i, int j) {
  instruction first = code->slots[i];
  code->slots[i] = code->slots[j];
  code->slots[j] = first;
#define RENAME(value) value = value == i ? j : value == j ? i : value
  for (int slot = 0; slot < p->length; slot++)
    for (int n = 0; n < 3; n++) RENAME(code->slots[slot].operands[n]);
  for (int n = 0; n < p->outputs; n++) RENAME(code->outputs[n]);
}

/* Gives the slots that it has changed. */
static uint64_t mutate(chain *c, program *code) {
  const problem *p = c->problem;
  uint32_t move = draw(c);
  int slot = below(c, p->length);
  instruction *at = &code->slots[slot];
  if (move < c->move_limits[OPCODE_MOVE]) {
    int other;
    do other = below(c, p->opcode_count);
    while (p->opcodes[other].arity != arity(p, *at));
    at->opcode = other;
  } else if (move < c->move_limits[OPERAND_MOVE]) {
    if ((slot = below(c, p->length + p->outputs)) >= p->length) {
      code->outputs[slot - p->length] = any_operand(c);
      return 0;
    }
    code->slots[slot].operands[below(c, arity(p, code->slots[slot]))] = any_operand(c);
  } else if (move < c->move_limits[SWAP_MOVE]) {
    int other = below(c, p->length);
    swap(p, code, slot, other);
    return BIT(slot) | BIT(other);
  } else {
    *at = any_instruction(c);
  }
  return BIT(slot);
}

static inline uint64_t reads(const problem *p, instruction at, int slot) {
  uint64_t set = 0;
  for (int n = 0, count = arity(p, at); n < 3; n++)
    set |= (uint64_t)((n < count) & (at.operands[n] < slot)) << at.operands[n] % MOST_SLOTS;
  return set;
}

static uint64_t with_dependents(const problem *p, const program *code, uint64_t set) {
  for (int slot = set ? __builtin_ctzll(set) + 1 : p->length; slot < p->length; slot++)
    set |= (uint64_t)!!(reads(p, code->slots[slot], slot) & set) << slot;
  return set;
}

static uint64_t live(const problem *p, const program *code, int32_t *latency) {
  uint64_t set = 0;
  for (int n = 0; n < p->outputs; n++)
    if (code->outputs[n] < p->length) set |= BIT(code->outputs[n]);
  *latency = 0;
  for (uint64_t left = set; left;) {
    int slot = 63 - __builtin_clzll(left);
    uint64_t more = reads(p, code->slots[slot], slot);
    *latency += p->opcodes[code->slots[slot].opcode].latency;
    set |= more;
    left = (left ^ BIT(slot)) | more;
  }
  return set;
}

/* Values are kept without a sign. Gives how many cases would trap. */
static inline int compute(opcode op, word *restrict out, const word *as, const word *bs,
                          const word *cs) {
  const int width = op.width, spare = BITS - width;
  const word mask = (word)-1 >> spare, last = width - 1;
  int traps = 0;
#define A (as[i] & mask)
#define B (bs[i] & mask)
#define SA ((signed_word)(as[i] << spare) >> spare)
#define SB ((signed_word)(bs[i] << spare) >> spare)
#define COUNT (bs[i] & last)
#define WHOLE(kind, value)                           \
  case kind:                                         \
    for (int i = 0; i < BLOCK; i++) out[i] = value;  \
    break;
#define RULE(kind, value) WHOLE(kind, (word)(value) & mask)
#define OVERFLOWS (!B || (B == mask && A == (word)1 << last))
  switch (op.kind) {
    WHOLE(UNUSED, as[i])
    WHOLE(EXTSI, SA)
    RULE(TRUNCI, A)
    RULE(ADDI, as[i] + bs[i])
    RULE(SUBI, as[i] - bs[i])
    RULE(MULI, as[i] * bs[i])
    RULE(MULHUI, (wide)A * B >> width)
    RULE(MULHSI, (signed_wide)SA * SB >> width)
    RULE(DIVUI, B ? A / B : traps++)
    RULE(REMUI, B ? A % B : traps++)
    RULE(DIVSI, OVERFLOWS ? traps++ : SA / SB)
    RULE(REMSI, OVERFLOWS ? traps++ : SA % SB)
    RULE(ANDI, as[i] & bs[i])
    RULE(ANDN, as[i] & ~bs[i])
    RULE(ORI, as[i] | bs[i])
    RULE(XORI, as[i] ^ bs[i])
    RULE(NOT, ~as[i])
    RULE(NEG, -as[i])
    RULE(ABSI, SA < 0 ? -as[i] : as[i])
    RULE(SHLI, as[i] << COUNT)
    RULE(SHRUI, A >> COUNT)
    RULE(SHRSI, SA >> COUNT)
    RULE(ROTL, as[i] << COUNT | A >> (-bs[i] & last))
    RULE(MINUI, A < B ? A : B)
    RULE(MAXUI, A > B ? A : B)
    RULE(MINSI, SA < SB ? SA : SB)
    RULE(MAXSI, SA > SB ? SA : SB)
    RULE(EQ, A == B)
    RULE(NE, A != B)
    RULE(ULT, A < B)
    RULE(ULE, A <= B)
    RULE(SLT, SA < SB)
    RULE(SLE, SA <= SB)
    RULE(SELECT, cs[i] ^ ((bs[i] ^ cs[i]) & -(as[i] & 1)))
    RULE(CTPOP, __builtin_popcountll(A))
    RULE(CTLZ, A ? __builtin_clzll(A) - (64 - width) : width)
    RULE(CTTZ, A ? __builtin_ctzll(A) : width)
  }
  return traps;
}

/* With all the bits below its highest set. */
static inline word smeared(word x) {
  x |= x >> 1, x |= x >> 2, x |= x >> 4, x |= x >> 8, x |= x >> 16;
  return x | x >> 16 >> 16;
}

static inline int32_t error_of(const chain *c, const word *row, int output, int block) {
  const problem *p = c->problem;
  const int at = block * BLOCK, place = output * p->blocks * BLOCK + at;
  const word *expected = p->expected + place, *cares = p->cares + place;
  word differences[BLOCK];
  int32_t wrong = 0, bits = 0;
  if (c->settings->distance == HAMMING) {
    for (int i = 0; i < BLOCK; i++) differences[i] = (row[at + i] ^ expected[i]) & cares[i];
  } else if (c->settings->distance == MAGNITUDE) { /* in length, so that a shift away is near */
    for (int i = 0; i < BLOCK; i++) {
      word actual = row[at + i] & cares[i];
      differences[i] = (smeared(actual) ^ smeared(expected[i])) | (actual != expected[i]);
    }
  } else { /* the length of the difference, so that a carry away is near */
    for (int i = 0; i < BLOCK; i++) {
      word up = (row[at + i] - expected[i]) & cares[i], down = -up & cares[i];
      differences[i] = smeared(up < down ? up : down);
    }
  }
  for (int i = 0; i < BLOCK; i++) wrong += differences[i] != 0;
  uint64_t packed[sizeof differences / 8];
  memcpy(packed, differences, sizeof packed);
  for (unsigned i = 0; i < sizeof packed / 8; i++) bits += __builtin_popcountll(packed[i]);
  return bits + wrong * c->settings->wrong_case_cost;
}

static void flip(chain *c, uint64_t set) {
  EACH_SLOT(slot, set) {
    word *row = c->rows[slot];
    c->rows[slot] = c->spare[slot];
    c->spare[slot] = row;
  }
}

static inline int compute_slot(chain *c, const program *code, int slot, int block) {
  const problem *p = c->problem;
  const instruction at = code->slots[slot];
#define OPERAND(n) c->rows[resolved(p, at.operands[n], slot)] + block * BLOCK
  word *out = c->rows[slot] + block * BLOCK;
  return compute(p->opcodes[at.opcode], out, OPERAND(0), OPERAND(1), OPERAND(2));
}

/* The error of the outputs. Stops at the first block that takes it past `limit`. */
static int64_t error_in_place(chain *c, const program *code, uint64_t stale, int64_t limit) {
  int64_t error = 0;
  for (int block = 0; block < c->problem->blocks && error <= limit; block++) {
    EACH_SLOT(slot, stale) error += TRAP_COST * compute_slot(c, code, slot, block);
    for (int n = 0; n < c->problem->outputs; n++)
      error += error_of(c, c->rows[code->outputs[n]], n, block);
  }
  return error;
}

/* With each output read from the slot that is nearest to it, which `best` is told. */
static int64_t error_anywhere(chain *c, const program *code, uint64_t stale, int64_t limit,
                              int32_t errors[][MOST_OUTPUTS], uint8_t *best) {
  const problem *p = c->problem;
  EACH_SLOT(slot, stale) memset(errors[slot], 0, sizeof *errors);
  int64_t error = 0;
  for (int block = 0; block < p->blocks && error <= limit; block++) {
    EACH_SLOT(slot, stale) {
      int traps = compute_slot(c, code, slot, block);
      for (int n = 0; n < p->outputs; n++)
        errors[slot][n] += TRAP_COST * traps + error_of(c, c->rows[slot], n, block);
    }
    error = 0;
    for (int n = 0; n < p->outputs; n++) {
      int64_t least = INT64_MAX;
      for (int slot = 0; slot < p->length; slot++) {
        int64_t own = (stale & BIT(slot) ? errors : c->errors)[slot][n];
        own += slot == code->outputs[n] ? 0 : c->settings->misplacement_cost;
        int64_t tagged = own * MOST_SLOTS + slot;
        least = tagged < least ? tagged : least;
      }
      error += least / MOST_SLOTS;
      best[n] = least % MOST_SLOTS;
    }
  }
  return error;
}

/* Keeps a few for each pair of total latency and depth, and drops the dearest when it is full. */
static void keep(const problem *p, const program *code, report *out) {
  find found = {.code = *code};
  uint64_t hashes[MOST_VALUES];
  int32_t depths[MOST_VALUES] = {0};
  for (int value = p->length; value < p->length + p->inputs + p->constants; value++)
    hashes[value] = value;
  EACH_SLOT(slot, live(p, code, &found.latency)) {
    opcode op = p->opcodes[code->slots[slot].opcode];
    uint64_t hash = op.kind * 128 + op.width;
    int value = 0;
    for (int n = 0; n < op.arity; n++) {
      value = resolved(p, code->slots[slot].operands[n], slot);
      hash = (hash * 0x9e3779b97f4a7c15 ^ hash >> 29) + hashes[value];
      if (depths[value] > depths[slot]) depths[slot] = depths[value];
    }
    hashes[slot] = op.kind == UNUSED ? hashes[value] : hash;
    depths[slot] += op.latency;
  }
  for (int n = 0; n < p->outputs; n++) {
    found.hash = found.hash * 0x9e3779b97f4a7c15 + hashes[code->outputs[n]];
    if (depths[code->outputs[n]] > found.depth) found.depth = depths[code->outputs[n]];
  }
  int alike = 0, last_alike = 0, dearest = 0;
#define PRICE(x) ((x).latency + (x).depth)
  for (int n = 0; n < out->count; n++) {
    if (out->finds[n].hash == found.hash) return;
    if (out->finds[n].latency == found.latency && out->finds[n].depth == found.depth)
      alike++, last_alike = n;
    if (PRICE(out->finds[n]) > PRICE(out->finds[dearest])) dearest = n;
  }
  if (alike >= VARIANTS) out->finds[last_alike] = found;
  else if (out->count < MOST_FINDS) out->finds[out->count++] = found;
  else if (PRICE(found) < PRICE(out->finds[dearest])) out->finds[dearest] = found;
}

static void begin(chain *c, const problem *p, const settings *s, uint64_t seed) {
  *c = (chain){.problem = p, .settings = s, .random = seed};
  c->random = (uint64_t)draw(c) << 32 | draw(c);
  double sum = 0, total = 0;
  for (int move = 0; move < 4; move++) total += s->move_weights[move];
  for (int move = 0; move < 3; move++)
    c->move_limits[move] = (sum += s->move_weights[move]) / total * UINT32_MAX;
}

/* The states that `count` moves lead to, each from `start`. */
void dlcomp_propose(const problem *p, const settings *s, const program *start, uint64_t seed,
                    int64_t count, program *proposals) {
  chain c;
  begin(&c, p, s, seed);
  for (int64_t n = 0; n < count; n++) proposals[n] = *start, mutate(&c, &proposals[n]);
}

/* Leaves the last state in `start`. Synthesis ends at its first find. 0 if memory ran out. */
int dlcomp_run_chain(const problem *p, const settings *s, program *start, uint64_t seed,
                     int64_t proposals, report *out) {
  chain c;
  begin(&c, p, s, seed);
  const int cases = p->blocks * BLOCK, is_synthesis = !s->latency_weight;
  word *memory = aligned_alloc(64, 2 * p->length * cases * sizeof(word));
  if (!memory) return 0;
  memset(memory, 0, 2 * p->length * cases * sizeof(word));
  for (int slot = 0; slot < p->length; slot++)
    c.rows[slot] = memory + 2 * slot * cases, c.spare[slot] = c.rows[slot] + cases;
  for (int n = 0; n < p->inputs + p->constants; n++)
    c.rows[p->length + n] = (word *)p->given + n * cases;

  const uint64_t all = (uint64_t)-1 >> (64 - p->length);
  int64_t cost = INT32_MAX, error = INT32_MAX;
  uint64_t was_live = 0;
  int32_t errors[MOST_SLOTS][MOST_OUTPUTS];
  uint8_t best[MOST_OUTPUTS];
  c.code = *start;
  out->count = out->accepted = 0, out->lowest_error = INT64_MAX;
  for (out->proposals = -1; out->proposals < proposals; out->proposals++) {
    program code = c.code;
    const uint64_t changed = out->proposals < 0 ? all : mutate(&c, &code);
    const uint64_t dirty = with_dependents(p, &code, changed);
    int32_t latency = 0;
    const uint64_t needed = is_synthesis ? all : live(p, &code, &latency);
    const uint64_t stale = needed & (dirty | ~c.valid);
    const int is_rewired = memcmp(code.outputs, c.code.outputs, sizeof code.outputs);
    if (stale || is_rewired || needed != was_live || out->proposals < 0) {
      /* Drawn first, the random number is a bound on the cost, at which evaluation can stop. */
      const double slack = -logf((draw(&c) + 1.0f) / 4294967296.0f) / s->beta;
      const int64_t limit = cost + (int64_t)fmin(slack, INT32_MAX) - s->latency_weight * latency;
      if (limit < 0) continue;
      flip(&c, stale);
      const int64_t own = is_synthesis ? error_anywhere(&c, &code, stale, limit, errors, best)
                                       : error_in_place(&c, &code, stale, limit);
      if (own > limit) {
        flip(&c, stale);
        continue;
      }
      error = own, cost = error + s->latency_weight * latency, was_live = needed;
      if (error < out->lowest_error) out->lowest_error = error;
      if (is_synthesis) {
        EACH_SLOT(slot, stale) memcpy(c.errors[slot], errors[slot], sizeof *errors);
        int remaining = 0;
        for (int n = 0; n < p->outputs; n++) remaining |= c.errors[best[n]][n];
        if (!remaining) {
          memcpy(code.outputs, best, p->outputs);
          keep(p, &code, out);
          proposals = 0;
        }
      } else if (!error) {
        keep(p, &code, out);
      }
    }
    c.code = code, c.valid = (c.valid & ~dirty) | stale;
    out->accepted += out->proposals >= 0;
  }
  *start = c.code;
  free(memory);
  return 1;
}
