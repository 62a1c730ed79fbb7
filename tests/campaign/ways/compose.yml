# What the campaign lays over deploy/docker-compose.yml.

x-campaign: &campaign ${CAMPAIGN_FOLDER}:/campaign:ro

# PYTHONPATH has a sitecustomize.py, which gives a service the clock that the campaign steps.
x-environment: &environment
  PYTHONPATH: /campaign
  CLOCK_FILE: /campaign/clock

x-service: &service
  environment: *environment
  volumes: [*campaign]

x-small-disk: &small-disk
  # 256 MB. Podman takes `size` for an XFS quota.
  driver_opts: {type: tmpfs, device: tmpfs, o: "nr_blocks=65536,mode=1777"}

services:
  nats:
    <<: *service
    networks: {default: {aliases: [nats-itself]}}
  gateway: *service
  router: *service
  notify: *service
  sources: *service
  ledger: *service
  bots: *service
  terminal:
    <<: *service
    env_file: !reset []
    environment:
      <<: *environment
      PATH: /campaign/bin:/usr/local/bin:/usr/bin:/bin
    extra_hosts: ["nats:127.0.0.1"] # A link that can be slowed listens there.

  # It fills the volumes, and keeps them mounted while their containers are down.
  campaign:
    <<: *service
    image: backline
    pull_policy: never
    init: true
    entrypoint: [sleep, infinity]
    volumes:
      - *campaign
      - nats:/disks/nats
      - gateway:/disks/gateway
      - router:/disks/router
      - notify:/disks/notify
      - sources:/disks/sources
      - ledger:/disks/ledger
      - bots:/disks/bots
      - terminal:/disks/terminal

volumes:
  nats: *small-disk
  gateway: *small-disk
  router: *small-disk
  notify: *small-disk
  sources: *small-disk
  ledger: *small-disk
  bots: *small-disk
  terminal: *small-disk
