/* Feeds one model's output to another: `nearest 0 1 2`. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "embed.h"
#include "match.h"

int main(int argc, char **argv) {
  int64_t count = argc - 1, numbers[argc];
  for (int i = 0; i < count; i++) numbers[i] = atoi(argv[i + 1]);

  embed_context *embed = NULL;
  match_context *match = NULL;
  dlcomp_tensor words = {numbers, 1, &count}, vectors, topics;
  const char *error = NULL;
  if (embed_context_new(0, &embed) || match_context_new(0, &match)) error = "cannot make a context";
  else if (embed_run(embed, &words, &vectors)) error = embed_error(embed);
  else if (match_run(match, &vectors, &topics)) error = match_error(match);

  if (error) fprintf(stderr, "%s\n", error);
  for (int i = 0; !error && i < count; i++)
    printf("word %" PRId64 " is nearest to topic %" PRId64 "\n", numbers[i],
           ((const int64_t *)topics.data)[i]);
  embed_context_free(embed);
  match_context_free(match);
  return error != NULL;
}
