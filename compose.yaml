name: backline
include:
  - deploy/docker-compose.yml
