# Added by check.sh where no image registry is reachable. One local image stands in for the others' images.
x-stand-in: &stand-in
  image: localhost/holdfast-stand-ins

services:
  postgres:
    <<: *stand-in
    entrypoint:
      - bash
      - -ec
      - |
        initdb --username "$$POSTGRES_USER" --pwfile <(echo "$$POSTGRES_PASSWORD") --encoding UTF8
        echo "host all all all scram-sha-256" >> "$$PGDATA/pg_hba.conf"
        echo "create database $$POSTGRES_USER" | postgres --single postgres
        exec "$$0" "$$@" -c "listen_addresses=*"

  objects:
    <<: *stand-in
    entrypoint: [weed]

  bucket: *stand-in

  # The dev server, which needs no schema.
  temporal:
    <<: *stand-in
    entrypoint: [temporal, server, start-dev, --ip, 0.0.0.0, --headless]

  temporal-schema:
    <<: *stand-in
    entrypoint: ["true"]

  temporal-namespace: *stand-in

  temporal-ui: !reset null
