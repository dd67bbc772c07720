#!/usr/bin/env bash
# Usage: stand-ins.sh <podman|docker>. Makes, from Debian and conda-forge, two images that stand in for those of a
# registry. An image that exists is kept. Needs root, debootstrap and micromamba.
set -euo pipefail
cd "$(dirname "$0")"
engine=$1
scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT

exists() { "$engine" image inspect "$1" >/dev/null 2>&1; }
conda_install() { micromamba create --yes --quiet --always-copy --override-channels --channel conda-forge "$@"; }

# The Debian release and the major version of Node that the Dockerfile names.
make_base() {
  local root=$scratch/base major release
  read -r major release < <(sed -nE 's/^ARG NODE_IMAGE=node:([0-9]+)[^-]*-([a-z]+).*/\1 \2/p' ../../Dockerfile)
  debootstrap --variant=minbase --include=ca-certificates "$release" "$root" >/dev/null
  conda_install --prefix "$root/opt/node" --relocate-prefix /opt/node "nodejs=$major"
  ln -s /opt/node/bin/{node,npm,npx} "$root/usr/local/bin"
  chroot "$root" useradd --create-home --uid 1000 node

  # A network that blocks image registries often has a certificate authority of its own.
  cp -rL /usr/local/share/ca-certificates "$root/usr/local/share"
  chroot "$root" update-ca-certificates >/dev/null

  # As in Debian's slim images, apt keeps no packages and installs no manuals.
  echo 'Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache ""; APT::Keep-Downloaded-Packages "false";' >"$root/etc/apt/apt.conf.d/slim"
  printf 'path-exclude /usr/share/%s/*\n' doc info locale >"$root/etc/dpkg/dpkg.cfg.d/slim"
  rm -rf "$root"/var/cache/apt/* "$root"/var/lib/apt/lists/* "$root"/usr/share/{doc,info,locale}/*
  tar -C "$root" -c . | "$engine" import \
    --change "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin" \
    --change "ENV NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt" \
    --change "ENV npm_config_nodedir=/opt/node" \
    --change "ENV npm_config_build_from_source=true" \
    - localhost/holdfast-base
}

make_servers() {
  conda_install --prefix "$scratch/servers" seaweedfs temporalio-cli
  "$engine" build --network=host --file stand-ins.Dockerfile --tag localhost/holdfast-stand-ins "$scratch/servers/bin"
}

if ! exists localhost/holdfast-base; then make_base; fi
if ! exists localhost/holdfast-stand-ins; then make_servers; fi
