# Add to docker-compose.yml under Docker, so that the sandbox works in the workers. It grants no capability.
services:
  worker:
    security_opt:
      # The sandbox mounts a /proc of its own, which Linux refuses while parts of the container's are covered.
      - systempaths=unconfined
      # Docker's profiles forbid user namespaces and mounts. Podman's seccomp.json is a stricter choice than none.
      - seccomp=unconfined
      - apparmor=unconfined
