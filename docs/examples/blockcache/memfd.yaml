mpool:
  size: 4MiB
  components: memfd
  plugin: {path: /opt/mcapool/plugins}
