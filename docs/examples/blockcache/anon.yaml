mpool:
  components: anon
  anon: {size: 4MiB}
