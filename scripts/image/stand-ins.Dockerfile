# Postgres, SeaweedFS and Temporal, with the users and directories that docker-compose.yml expects of their images.
FROM localhost/holdfast-base
RUN apt-get update \
  && apt-get install -y --no-install-recommends curl netcat-openbsd postgresql \
  && ln -s /usr/lib/postgresql/*/bin/initdb /usr/lib/postgresql/*/bin/postgres /usr/local/bin \
  && useradd --create-home seaweed && useradd --create-home temporal \
  && install -d -o seaweed /data && install -d -m 700 -o postgres /var/lib/postgresql/data
ENV PGDATA=/var/lib/postgresql/data
COPY weed temporal /usr/local/bin/
