mpool:
  components: hugepage
  hugepage: {size: 4MiB, transparent: true}
