# Add to docker-compose.yml under Podman, so that the sandbox works in the workers. It grants no capability.
services:
  worker:
    security_opt:
      # The sandbox mounts a /proc of its own, which Linux refuses while parts of the container's are covered.
      - unmask=/proc/*
