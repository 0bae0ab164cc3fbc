"""Each command's options and help. It imports its work only when it runs, so that --help is quick."""
