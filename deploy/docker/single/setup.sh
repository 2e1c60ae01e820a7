#!/usr/bin/env bash
# Makes the file for your keys, unless it exists.
set -euo pipefail
cd "$(dirname "$0")"
umask 077
[[ -f secrets.env ]] || printf '#%s=\n' DEEPSEEK_API_KEY GITHUB_TOKEN GITHUB_WEBHOOK_SECRET > secrets.env
echo "Put your keys in secrets.env, and your repository in tomte.toml. Then: docker compose up --build --detach"
