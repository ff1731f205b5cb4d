#include "launches.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_LAUNCHES = 1024, MOST_GRAPHS = 64 }; /* of one series; of one run */
enum { OUT_OF_MEMORY = 2 };

typedef struct {
  int64_t kernel, count, sizes[6], parameters[];
} launch;

/* Launches, one right after another. */
typedef struct {
  char *data;
  size_t bytes, capacity;
  int64_t count;
} series;

/* For the first series of each run, or the second, and so on. */
typedef struct {
  series latest, held; /* `held` is what `executable` does */
  void *graph, *executable, *nodes[MOST_LAUNCHES];
} replay;

struct dlcomp_launches {
  series waiting;
  int64_t flushed; /* how many series of this run were long enough for a graph */
  replay *replays[MOST_GRAPHS];
};

static size_t bytes_of(int64_t count) { return sizeof(launch) + count * sizeof(int64_t); }
static launch *first(const series *x) { return (launch *)x->data; }
static launch *next(launch *x) { return (launch *)(x->parameters + x->count); }

static bool make_room(series *x, size_t bytes) {
  if (bytes <= x->capacity) return true;
  char *grown = realloc(x->data, 2 * bytes);
  if (grown) x->data = grown, x->capacity = 2 * bytes;
  return grown != NULL;
}

static bool assign(series *to, const series *from) {
  if (!make_room(to, from->bytes)) return false;
  memcpy(to->data, from->data, from->bytes);
  to->bytes = from->bytes, to->count = from->count;
  return true;
}

/* How many have other sizes or parameters. -1 unless the kernels are the same. */
static int64_t count_changed(const series *before, const series *now) {
  if (before->count != now->count) return -1;
  int64_t changed = 0;
  launch *x = first(before), *y = first(now);
  for (int64_t i = 0; i < now->count; i++, x = next(x), y = next(y)) {
    if (x->kernel != y->kernel) return -1;
    changed += memcmp(x, y, bytes_of(x->count)) != 0;
  }
  return changed;
}

/* `pointers` has room for one more than the parameters: the emulator counts them up to a null. */
static dlcomp_kernel_node describe(dlcomp_device *device, launch *x, void **pointers) {
  for (int64_t i = 0; i < x->count; i++) pointers[i] = x->parameters + i;
  pointers[x->count] = NULL;
  dlcomp_kernel_node node = {.function = device->kernels[x->kernel], .parameters = pointers};
  node.shared_bytes = device->shared_bytes[x->kernel];
  for (int axis = 0; axis < 6; axis++) node.sizes[axis] = x->sizes[axis];
  return node;
}

static int launch_each(dlcomp_context *context, const series *all) {
  dlcomp_device *device = dlcomp_context_device(context);
  int error = 0;
  launch *x = first(all);
  for (int64_t i = 0; i < all->count && !error; i++, x = next(x)) {
    dlcomp_rt_poll(context);
    void *pointers[x->count + 1];
    const dlcomp_kernel_node node = describe(device, x, pointers);
    const unsigned *n = node.sizes;
    error = device->launch(node.function, n[0], n[1], n[2], n[3], n[4], n[5], node.shared_bytes,
                           device->stream, pointers, NULL);
  }
  return error;
}

static void destroy_graph(dlcomp_device *device, replay *kept) {
  if (kept->executable) device->destroy_executable(kept->executable);
  if (kept->graph) device->destroy_graph(kept->graph);
  kept->graph = kept->executable = NULL;
  kept->held.count = 0;
}

static int build_graph(dlcomp_device *device, replay *kept) {
  destroy_graph(device, kept);
  int error = device->create_graph(&kept->graph, 0);
  launch *x = first(&kept->latest);
  for (int64_t i = 0; i < kept->latest.count && !error; i++, x = next(x)) {
    void *pointers[x->count + 1], **before = i ? &kept->nodes[i - 1] : NULL;
    const dlcomp_kernel_node node = describe(device, x, pointers);
    error = device->add_node(&kept->nodes[i], kept->graph, before, before != NULL, &node);
  }
  return error ? error : device->instantiate(&kept->executable, kept->graph, 0);
}

static int update_graph(dlcomp_device *device, replay *kept) {
  int error = 0;
  launch *old = first(&kept->held), *x = first(&kept->latest);
  for (int64_t i = 0; i < kept->held.count && !error; i++, old = next(old), x = next(x)) {
    if (!memcmp(old, x, bytes_of(x->count))) continue;
    void *pointers[x->count + 1];
    const dlcomp_kernel_node node = describe(device, x, pointers);
    error = device->update_node(kept->executable, kept->nodes[i], &node);
  }
  return error;
}

static int launch_as_graph(dlcomp_device *device, replay *kept) {
  const bool is_alike = count_changed(&kept->held, &kept->latest) >= 0;
  int error = is_alike ? update_graph(device, kept) : build_graph(device, kept);
  if (!error && !assign(&kept->held, &kept->latest)) error = OUT_OF_MEMORY;
  if (error) return destroy_graph(device, kept), error;
  return device->launch_graph(kept->executable, device->stream);
}

int dlcomp_launches_flush(dlcomp_context *context) {
  dlcomp_device *device = dlcomp_context_device(context);
  struct dlcomp_launches *all = device->launches;
  if (!all || !all->waiting.count) return 0;
  const series now = all->waiting;
  all->waiting.bytes = all->waiting.count = 0;
  if (now.count < device->fewest_in_a_graph || all->flushed == MOST_GRAPHS)
    return launch_each(context, &now);

  replay **kept = &all->replays[all->flushed++];
  if (!*kept && !(*kept = calloc(1, sizeof **kept))) return OUT_OF_MEMORY;
  const int64_t changed = count_changed(&(*kept)->latest, &now);
  if (!assign(&(*kept)->latest, &now)) return OUT_OF_MEMORY;
  /* Inputs and outputs move from run to run. If much else does, updates cost what they save. */
  const bool is_steady = changed >= 0 && changed <= 2 + now.count / 4;
  return is_steady ? launch_as_graph(device, *kept) : launch_each(context, &now);
}

int dlcomp_launches_add(dlcomp_context *context, int64_t kernel, int64_t count,
                        const int64_t *words) {
  dlcomp_device *device = dlcomp_context_device(context);
  if (!device->launches && !(device->launches = calloc(1, sizeof *device->launches)))
    return OUT_OF_MEMORY;
  series *waiting = &device->launches->waiting;
  if (!make_room(waiting, waiting->bytes + bytes_of(count))) return OUT_OF_MEMORY;
  launch *x = (launch *)(waiting->data + waiting->bytes);
  x->kernel = kernel, x->count = count;
  memcpy(x->sizes, words, sizeof x->sizes);
  memcpy(x->parameters, words + 6, count * sizeof *words);
  waiting->bytes += bytes_of(count);
  return ++waiting->count == MOST_LAUNCHES ? dlcomp_launches_flush(context) : 0;
}

void dlcomp_launches_restart(dlcomp_device *device) {
  struct dlcomp_launches *all = device->launches;
  if (all) all->waiting.bytes = all->waiting.count = all->flushed = 0;
}

void dlcomp_launches_free(dlcomp_device *device) {
  struct dlcomp_launches *all = device->launches;
  if (!all) return;
  for (int i = 0; i < MOST_GRAPHS && all->replays[i]; i++) {
    destroy_graph(device, all->replays[i]);
    free(all->replays[i]->latest.data), free(all->replays[i]->held.data), free(all->replays[i]);
  }
  free(all->waiting.data), free(all);
  device->launches = NULL;
}
