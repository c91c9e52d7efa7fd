mpool:
  size: 4MiB
  components: sm
  sm: {name: blockcache}
