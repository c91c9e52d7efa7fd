mpool:
  components: nodump
  nodump: {size: 1MiB, fork: wipe}
