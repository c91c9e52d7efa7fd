pools:
  frames:
    components: sm
    sm:
      name: pipeline
      size: 4MiB
