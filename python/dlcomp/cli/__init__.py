"""The command-line tools, and their exit statuses."""

DONE, REFUSED, USAGE, COMPILER_FAULT, INTERRUPTED = 0, 1, 2, 70, 130
