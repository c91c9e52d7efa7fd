mpool:
  registrar: uring
  size: 1MiB
