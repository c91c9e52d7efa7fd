mpool:
  size: 4MiB
  components: anon
