pools:
  frames:
    components: sm
    sm:
      name: pipeline
      size: 2MiB         # eight frames, which is as far as the producer can run ahead
      transit_ttl: 250ms # frees a frame whose handle died with a member
