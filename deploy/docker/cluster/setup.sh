#!/usr/bin/env bash
# Makes the passwords, the certificates and the files for your keys. It keeps any that exist.
set -euo pipefail
cd "$(dirname "$0")"
umask 077

# certify NAME AUTHORITY: one certificate for all three servers. The authority's key signs nothing else.
certify() {
  local new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 3650)
  "${new[@]}" -subj "/CN=Tomte $2" -keyout "$2.key" -out "$2.pem"
  "${new[@]}" -subj "/CN=Tomte $1" -keyout "$1.key" -out "$1.pem" -CA "$2.pem" -CAkey "$2.key" \
    -addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth \
    -addext subjectAltName=DNS:nats-1,DNS:nats-2,DNS:nats-3,DNS:localhost
  rm "$2.key"
  chmod 644 "$2.pem"
}

if [[ ! -f tls/route.pem ]]; then
  mkdir -p tls
  (cd tls && certify server ca && certify route route-ca)
fi
if [[ ! -f .env ]]; then
  # NATS would read one that starts with a digit as a number.
  for name in TOMTE_TOKEN POSTGRES_PASSWORD NATS_{CONNECTORS,ROUTER,WORKER,WATCHDOG,DASHBOARD,NODE,RUNNER_ANA}_PASSWORD; do
    echo "$name=p$(openssl rand -hex 24)"
  done > .env
fi
[[ -f models.env ]] || echo '#DEEPSEEK_API_KEY=' > models.env
[[ -f sources.env ]] || printf '#%s=\n' GITHUB_TOKEN GITHUB_WEBHOOK_SECRET > sources.env
[[ -f registries.env ]] || echo "# What your repositories' setup_env names." > registries.env
echo "Put your keys in models.env and sources.env, and your repository in tomte.toml."
echo "Then: docker compose build && docker compose up --detach"
