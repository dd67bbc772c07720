# One image serves as control plane and as worker. Build on it to add the tools that your agents' commands need.
# It holds no git credentials. Mount those under /home/node, where git looks for them: see docs/deploy.md.
ARG NODE_IMAGE=node:22.23.2-trixie-slim

# The dependencies have stages of their own, so that a change to the source does not install them again.
FROM ${NODE_IMAGE} AS dependencies
# better-sqlite3 is compiled wherever its prebuilt binary cannot be had.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates g++ make python3
WORKDIR /opt/holdfast
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund && JOBS=max npm rebuild better-sqlite3

FROM dependencies AS runtime-dependencies
COPY scripts/prepare.mjs scripts/
# Without the build tools, prepare.mjs only removes Temporal's libraries for other systems.
RUN npm prune --omit=dev --ignore-scripts --no-audit --no-fund && node scripts/prepare.mjs \
  && find node_modules -type f \( -name '*.map' -o -name '*.d.ts' -o -name '*.d.[cm]ts' \) -delete \
  && rm -rf node_modules/better-sqlite3/deps node_modules/better-sqlite3/build/Release/obj*

FROM dependencies AS build
COPY . .
# COPY keeps the checkout's modes, and under a strict umask only root could read the result.
RUN npm run build && chmod -R a+rX,go-w package.json LICENSE examples schema

FROM ${NODE_IMAGE}
RUN apt-get update \
  && apt-get install -y --no-install-recommends bubblewrap ca-certificates curl git openssh-client procps \
  && rm -rf /var/lib/apt/lists/* \
  && install -d -m 700 -o node -g node /var/lib/holdfast
# These belong to root, so that no command can change the code that gates it.
WORKDIR /opt/holdfast
COPY --from=runtime-dependencies /opt/holdfast/node_modules node_modules
COPY --from=build /opt/holdfast/package.json /opt/holdfast/LICENSE ./
COPY --from=build /opt/holdfast/dist dist
COPY --from=build /opt/holdfast/schema schema
COPY --from=build /opt/holdfast/examples examples
RUN chmod 755 dist/cli.js && ln -s /opt/holdfast/dist/cli.js /usr/local/bin/holdfast

ENV HOLDFAST_HOME=/var/lib/holdfast
VOLUME /var/lib/holdfast
WORKDIR /home/node
# Holdfast starts as root and at once becomes this user, so Linux hides its environment and memory from the commands
# that it runs. The container's other processes have the same variables, so they stay root's.
ENV HOLDFAST_USER=node:node
# A command such as `holdfast list` must not start a second stack beside the container's worker.
ENV HOLDFAST_AUTOSTART=0
EXPOSE 7234 7235
ENTRYPOINT ["holdfast"]
CMD ["worker"]
