"""From a model's files to its module. These run in the compiler's process."""
