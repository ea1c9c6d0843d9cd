"""The `showharness` command. Slow imports are inside functions, so that `--help` is quick."""
