application: {left: alone}
mpool:
  components: [hugepage, anon]
  size: 1.5 GiB
  anon.release_after: 1m30s
  sm: {name: main, mode: 0660}
pools:
  frames:
    components: sm # shared
    cache_count: 0x10
    sm:
      size: 64m
      persist: yes
