mpool:
  components: memfd
  plugin: {path: /opt/mcapool/plugins, size: 4MiB}
