mpool:
  size: 4MiB
  components: hugepage
