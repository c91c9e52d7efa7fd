mpool:
  components: sm
  sm:
    name: inference
    size: 256MiB
