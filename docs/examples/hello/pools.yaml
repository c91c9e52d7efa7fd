mpool:
  components: anon
