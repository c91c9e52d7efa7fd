mpool:
  size: 4MiB
  components: hugepage
  hugepage: {transparent: true}
