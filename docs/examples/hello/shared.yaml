mpool:
  components: sm
  sm:
    name: hello
    size: 8MiB
