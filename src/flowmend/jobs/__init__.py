"""The public verbs, a module each: read, compute, write, report."""
